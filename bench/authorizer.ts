import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { HOUR_MS } from '../core/algorithms/calendar';
import { TenantAdmin } from '../runtime';
import { benchTable } from './engine';
import { type Instance, stage, startInstance } from './instance';
import { median, percentile } from './percentile';
import { startTable } from './report';

interface Subject {
  readonly name: string;
  readonly start: (warmUp: number) => Promise<Instance>;
}

/** The machine's speed drifts by more than is measured. So the subjects take turns, and each round gives one ratio. */
const COLD = { rounds: 101, turns: 1 };
const WARM = { rounds: 31, turns: 20 };
const WARM_UP = 5000;
const CALLS_A_TURN = 20;
const [ROUTES, TENANTS] = [30, 100];
const SPREAD = ['To the bare handler', 'Middle half of the rounds'];

export function compareColdStart(): Promise<void> {
  return withSubjects(async (subjects) => {
    const figures = await inRounds(subjects, COLD, async ({ start }) => {
      const instance = await start(0);
      await instance.stop();
      return instance.coldMs;
    });
    const row = startTable('Cold start beside a bare handler', '', 'Load and first request, ms', ...SPREAD);
    for (const [i, { name }] of subjects.entries()) row(name, ...besideBare(figures, i));
  });
}

export function compareWarm(): Promise<void> {
  return withSubjects(async (subjects) => {
    const instances: Instance[] = [];
    try {
      for (const { start } of subjects) instances.push(await start(WARM_UP));
      const figures = await inRounds(instances, WARM, async ({ serve }) => (await serve(CALLS_A_TURN)).cpuMicros);
      const row = startTable('Warm requests beside a bare handler', '', 'CPU, µs', ...SPREAD, 'Heap, MB');
      for (const [i, { heapMb }] of instances.entries())
        row(subjects[i]?.name ?? '', ...besideBare(figures, i), (await heapMb()).toFixed(1));
    } finally {
      await Promise.all(instances.map(({ stop }) => stop()));
    }
  });
}

/** For each subject, its mean over the turns of each round. */
async function inRounds<T>(
  subjects: readonly T[],
  { rounds, turns }: typeof WARM,
  measure: (subject: T) => Promise<number>,
): Promise<number[][]> {
  const figures = subjects.map((): number[] => []);
  for (let turn = 0; turn < rounds * turns; turn++) {
    const round = Math.floor(turn / turns);
    for (const [i, own] of figures.entries())
      own[round] = (own[round] ?? 0) + (await measure(subjects[i] as T)) / turns;
  }
  return figures;
}

function besideBare(figures: readonly number[][], index: number): string[] {
  const [bare = [], own = []] = [figures[0], figures[index]];
  const ratios = own.map((figure, round) => figure / (bare[round] as number));
  const at = (share: number): string => `${percentile(ratios, share).toFixed(2)}×`;
  return [median(own).toFixed(0), at(0.5), `${at(0.25)} to ${at(0.75)}`];
}

/** A bare handler that is bundled the same way comes first, and then the shipped bundle. */
async function withSubjects(work: (subjects: readonly Subject[]) => Promise<void>): Promise<void> {
  const table = await benchTable();
  const scratch = mkdtempSync(join(tmpdir(), 'bench-'));
  const subject = (name: string, bundle: string, routes: number, tenants: number): Subject => ({
    name,
    start: (warmUp) => startInstance({ bundle, routes, tenants, warmUp }, table.tableName),
  });
  // Otherwise records would expire while the other subjects have their turns.
  const ours = (name: string, routes: number, tenants: number): Subject =>
    subject(name, stage(scratch, routes, { recordCacheMs: HOUR_MS }), routes, tenants);
  try {
    const admin = new TenantAdmin(table);
    for (let i = 0; i < 10 * TENANTS; i++)
      await admin.issueKey({ tenantId: `tenant-${i}`, key: `benchmark-api-key-${i}` });
    await work([
      subject('Bare handler', bundleBare(scratch), ROUTES, TENANTS),
      ours(`Authorizer: ${ROUTES} routes, ${TENANTS} tenants`, ROUTES, TENANTS),
      ours('10 times the routes', 10 * ROUTES, TENANTS),
      ours('10 times the tenants', ROUTES, 10 * TENANTS),
    ]);
  } finally {
    rmSync(scratch, { recursive: true });
    await table.drop();
  }
}

function bundleBare(scratch: string): string {
  const outfile = join(scratch, 'bare.js');
  const entryPoints = [join(__dirname, 'bare-handler.ts')];
  buildSync({
    entryPoints,
    outfile,
    bundle: true,
    minify: true,
    platform: 'node',
    target: 'node20',
    mainFields: ['module', 'main'],
  });
  return outfile;
}
