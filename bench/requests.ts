import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { POLICY_DEFAULTS, type Subject } from '../core/policy';
import { TenantAdmin } from '../runtime';
import { benchTable } from './engine';
import { instanceEnvironment, stage } from './instance';
import { startMeter, type Units } from './meter';
import { percentile } from './percentile';
import { startTable } from './report';
import { ADDED_MS, seeded } from './workloads';

const FLEET = 4;
const CALLERS = { 'One busy tenant': { tenants: 1, perSecond: 5 }, 'Rare callers': { tenants: 40, perSecond: 0.1 } };
const FURTHER_SUBJECTS: readonly (readonly Subject[])[] = [[], ['user'], ['user', 'ip']];
const CASES = Object.entries(CALLERS).flatMap(([name, callers]) =>
  FURTHER_SUBJECTS.map((further) => ({ name, ...callers, further, subjects: 1 + further.length })),
);

/** The most for each request. A rare caller's key and tenant are both read again. */
const TARGETS = { trips: 1.1, writtenForEachSubject: 1.03, recordsRead: 2 };

interface Served {
  readonly trips: number;
  readonly ms: number;
}

/** The units and trips are for each request. */
interface Figures extends Units {
  readonly trips: number;
  readonly times: number[];
}

export async function compareRequests(requests: number): Promise<void> {
  const title = `Whole requests on ${FLEET} instances, with ${ADDED_MS} ms added to each call`;
  const row = startTable(title, 'Callers', 'Subjects', 'Round trips', 'Write units', 'Read units', 'p50 / p99, ms');
  for (const own of CASES) {
    const { times, ...counts } = await measure(own, requests, ADDED_MS);
    const spread = [0.5, 0.99].map((share) => percentile(times, share).toFixed(1)).join(' / ');
    row(own.name, own.subjects, ...cellsOf(counts), spread);
  }
}

/** Holds the counts to their targets, and fails the process if one is missed. */
export async function checkRequests(requests: number): Promise<void> {
  const title = 'Whole requests against their targets';
  const row = startTable(title, 'Callers', 'Subjects', 'Round trips', 'Write units', 'Read units', 'Verdict');
  for (const own of CASES.filter(({ subjects }) => subjects !== 2)) {
    const figures = await measure(own, requests, 0);
    const mostControls = Math.min(1, (FLEET * 1000) / POLICY_DEFAULTS.recordCacheMs / own.perSecond);
    const misses = Object.entries({
      'round trips': !(figures.trips >= 1 && figures.trips <= TARGETS.trips),
      writes: figures.written > TARGETS.writtenForEachSubject * own.subjects,
      records: figures.read - figures.controls > TARGETS.recordsRead,
      // Each instance may also read them once at the start.
      controls: figures.controls > mostControls + FLEET / requests,
    }).flatMap(([name, missed]) => (missed ? [name] : []));
    row(own.name, own.subjects, ...cellsOf(figures), misses.length > 0 ? `MISSED: ${misses.join(', ')}` : 'met');
    if (misses.length > 0) process.exitCode = 1;
  }
}

function cellsOf({ trips, written, read, controls }: Omit<Figures, 'times'>): string[] {
  return [trips.toFixed(3), written.toFixed(3), `${(read - controls).toFixed(2)} + ${controls.toFixed(2)}`];
}

/** Sends seeded requests to instances of the shipped authorizer, once each has met each caller. */
async function measure(
  { tenants, perSecond, further }: (typeof CASES)[number],
  requests: number,
  addedMs: number,
): Promise<Figures> {
  const [table, meter] = [await benchTable(), await startMeter(addedMs)];
  const scratch = mkdtempSync(join(tmpdir(), 'bench-'));
  const env = { ...instanceEnvironment(table.tableName), AWS_ENDPOINT_URL: meter.endpoint };
  const bundle = stage(scratch, 1, { further });
  const fleet = Array.from({ length: FLEET }, () =>
    fork(join(__dirname, 'serve.cjs'), [bundle], { env, execArgv: [], stdio: ['ignore', 'ignore', 'inherit', 'ipc'] }),
  );
  const random = seeded(2027);
  const pick = (count: number): number => Math.floor(random() * count);
  let at = Date.parse('2027-01-04T00:00:00Z');
  const serve = (instance: ChildProcess, tenant: number): Promise<Served> => {
    at += Math.ceil((-Math.log(random()) * 1000) / perSecond);
    return ask(instance, { at, tenant });
  };
  try {
    const admin = new TenantAdmin(table);
    for (let tenant = 0; tenant < tenants; tenant++) {
      await admin.issueKey({ tenantId: `tenant-${tenant}`, userId: 'ann', key: `benchmark-api-key-${tenant}` });
      for (const instance of fleet) await serve(instance, tenant);
    }
    meter.take();
    const served: Served[] = [];
    while (served.length < requests) served.push(await serve(fleet[pick(FLEET)] as ChildProcess, pick(tenants)));
    const { written, read, controls } = meter.take();
    return {
      trips: served.reduce((sum, { trips }) => sum + trips, 0) / requests,
      written: written / requests,
      read: read / requests,
      controls: controls / requests,
      times: served.map(({ ms }) => ms),
    };
  } finally {
    for (const instance of fleet) instance.kill();
    meter.close();
    rmSync(scratch, { recursive: true });
    await table.drop();
  }
}

async function ask(instance: ChildProcess, request: { at: number; tenant: number }): Promise<Served> {
  const ended = new AbortController();
  const abort = (): void => ended.abort(new Error('An instance has ended.'));
  instance.once('exit', abort).send(request);
  const [served] = await once(instance, 'message', { signal: ended.signal });
  instance.off('exit', abort);
  return served;
}
