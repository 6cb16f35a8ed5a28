// Measures `simulate` in the bundled CLI on made-up logs, and keeps the HTML report of the first.
// Run: node scripts/bundle.mjs && node -r ./scripts/offline.cjs --import tsx bench/simulate.ts [lines] [log]
import { spawnSync } from 'node:child_process';
import { closeSync, mkdirSync, mkdtempSync, openSync, rmSync, statSync, writeFileSync, writeSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { App, Duration, Stack } from 'aws-cdk-lib';
import { RestApi } from 'aws-cdk-lib/aws-apigateway';
import { DAY_MS, HOUR_MS } from '../core/algorithms/calendar';
import { wholeNumber } from '../core/validate';
import { Identity, Limit, LimitBy, QuotaPeriod, RateLimiter } from '../lib';
import { seeded } from './workloads';

interface Call {
  readonly time: number;
  readonly tenant: string;
  readonly ip: string;
  readonly verb: string;
  readonly resource: string;
  readonly path: string;
}

const LINES = wholeNumber('The number of lines', Number(process.argv[2] ?? 1_000_000), 1000, 5_000_000);
const REPORT = resolve('.cache/simulate-report.html');
const [START, DAYS, TENANTS] = [Date.UTC(2026, 11, 7), 7, 400];
const PRO_TENANTS = 30;
const ROUTES = [
  'GET /v1/orders',
  'GET /v1/orders/{id}',
  'POST /v1/orders',
  'POST /v1/reports',
  'POST /login',
  'GET /health',
];
const ROUTE_WEIGHTS = [40, 42, 10, 1, 1, 6];

let random = seeded(1);

const tenantName = (rank: number): string => `tenant-${String(rank).padStart(3, '0')}`;
const addressOf = (n: number): string => `10.${(n >> 16) & 255}.${(n >> 8) & 255}.${n & 255}`;

function call(time: number, tenant: string, ip: string, route: string): Call {
  const [verb = '', resource = ''] = route.split(' ');
  const path = `/prod${resource.replace('{id}', String(Math.floor(random() * 1e7)))}`;
  return { time: Math.floor(time), tenant, ip, verb, resource, path };
}

/** Tenants of very different sizes who work by day, a few runaway scripts, and someone guessing passwords. */
function* calls(): Generator<Call> {
  const floods = [
    { at: 34 * HOUR_MS, share: 0.011, gapMs: 55, tenant: tenantName(214), route: 'GET /v1/orders/{id}' },
    { at: 85 * HOUR_MS, share: 0.005, gapMs: 900, tenant: tenantName(87), route: 'POST /v1/reports' },
    { at: 123 * HOUR_MS, share: 0.004, gapMs: 2500, tenant: '-', route: 'POST /login' },
    { at: 110 * HOUR_MS, share: 0.002, gapMs: 45, tenant: tenantName(12), route: 'POST /v1/reports' },
    { at: 58 * HOUR_MS, share: 0.0015, gapMs: 30, tenant: tenantName(301), route: 'GET /v1/orders' },
  ];
  let left = LINES;
  for (const [n, { at, share, gapMs, tenant, route }] of floods.entries()) {
    for (let i = 0; i < share * LINES; i++, left--)
      yield call(START + at + i * gapMs, tenant, `203.0.113.${n + 7}`, route);
  }
  const routes = ROUTES.flatMap((route, i) => Array<string>(ROUTE_WEIGHTS[i] as number).fill(route));
  while (left > 0) {
    const offset = random() * DAYS * DAY_MS;
    const busyness =
      (0.6 - 0.4 * Math.cos((2 * Math.PI * (offset - 2 * HOUR_MS)) / DAY_MS)) * (offset > 5 * DAY_MS ? 0.55 : 1);
    if (random() > busyness) continue;
    const tenant = tenantName(Math.floor((TENANTS / 10 + 1) ** random() * 10) - 9);
    const ip = addressOf(Math.floor(random() * 50_000));
    for (let i = 0, visit = 1 + Math.floor(random() ** 3 * 25); i < visit && left > 0; i++, left--) {
      yield call(
        Math.min(START + offset + i * 120, START + DAYS * DAY_MS - 1),
        tenant,
        ip,
        routes[Math.floor(random() * routes.length)] as string,
      );
    }
  }
}

function clfTime(time: number): string {
  const [, day, month, year, clock] = new Date(time).toUTCString().split(' ');
  return `${day}/${month}/${year}:${clock} +0000`;
}

/** In every log, the visits are in random order. */
const LOGS: Readonly<Record<string, { header?: string; line: (call: Call) => string }>> = {
  json: {
    line: ({ time, tenant, ip, verb, resource, path }) =>
      JSON.stringify({
        requestId: crypto.randomUUID(),
        ip,
        requestTimeEpoch: time,
        httpMethod: verb,
        resourcePath: resource,
        path,
        status: '200',
        tenantId: tenant,
      }),
  },
  csv: {
    header: 'time,tenant,ip,method,path\n',
    line: ({ time, tenant, ip, verb, path }) => [new Date(time).toISOString(), tenant, ip, verb, path].join(),
  },
  // CDK's jsonWithStandardFields() has no tenant, so each address stands for one.
  standard: {
    line: ({ time, ip, verb, resource }) =>
      JSON.stringify({
        requestId: crypto.randomUUID(),
        ip,
        user: '-',
        caller: '-',
        requestTime: clfTime(time),
        httpMethod: verb,
        resourcePath: resource,
        status: '200',
        protocol: 'HTTP/1.1',
        responseLength: '512',
      }),
  },
};

function synthesize(outdir: string): void {
  const app = new App({ outdir });
  const stack = new Stack(app, 'Shop');
  const api = new RestApi(stack, 'Api');
  for (const [verb = '', path = ''] of ROUTES.map((route) => route.split(' ')))
    api.root.resourceForPath(path).addMethod(verb);
  const plan = (capacity: number, monthly: number): { limits: Record<string, Limit> } => ({
    limits: {
      burst: Limit.tokenBucket({ capacity, refill: capacity / 10 }),
      monthly: Limit.quota({ limit: monthly, period: QuotaPeriod.MONTH }),
    },
  });
  const plans = { free: plan(100, 100_000), pro: plan(1000, 1_000_000) };
  const limiter = new RateLimiter(stack, 'Limits', { api, identity: Identity.apiKey(), defaultPlan: 'free', plans });
  limiter.addRule('POST /v1/reports', { cost: 20 });
  limiter.addRule('POST /login', {
    identity: Identity.anonymous(),
    limits: { attempts: Limit.slidingLog({ limit: 5, window: Duration.minutes(1), by: LimitBy.IP }) },
  });
  limiter.exempt('GET /health');
  app.synth();
}

function writeLog(file: string, { header = '', line }: (typeof LOGS)[string]): void {
  const descriptor = openSync(file, 'w');
  random = seeded(1);
  writeSync(descriptor, header);
  for (const made of calls()) writeSync(descriptor, `${line(made)}\n`);
  closeSync(descriptor);
}

const directory = mkdtempSync(join(tmpdir(), 'bench-simulate-'));
try {
  const [assembly, log, plans, meter] = ['cdk.out', 'log', 'plans.csv', 'meter.cjs'].map((name) =>
    join(directory, name),
  ) as [string, string, string, string];
  synthesize(assembly);
  writeFileSync(
    plans,
    ['tenant,plan', ...Array.from({ length: PRO_TENANTS }, (_, i) => `${tenantName(i + 1)},pro`)].join('\n'),
  );
  writeFileSync(meter, "process.on('exit', () => console.error(JSON.stringify(process.resourceUsage())));");
  mkdirSync('.cache', { recursive: true });
  console.log(`${LINES} lines, Node ${process.version}, ${cpus().length} × ${cpus()[0]?.model}`);

  for (const [name, format] of Object.entries(LOGS).filter(([name]) => name === (process.argv[3] ?? name))) {
    writeLog(log, format);
    const report = name === 'json' ? REPORT : join(directory, 'report.html');
    const cli = [
      '-r',
      meter,
      'dist/bundles/cli.js',
      'simulate',
      log,
      '--assembly',
      assembly,
      '--plans',
      plans,
      '--html',
      report,
    ];
    const started = performance.now();
    const { status, stdout, stderr } = spawnSync(process.execPath, cli, { encoding: 'utf8', timeout: 600_000 });
    const seconds = (performance.now() - started) / 1000;
    if (status !== 0) throw new Error(`simulate failed: ${stderr}`);
    const { userCPUTime, systemCPUTime, maxRSS } = JSON.parse(
      stderr.slice(stderr.lastIndexOf('{')),
    ) as NodeJS.ResourceUsage;
    const megabytes = (bytes: number): string => `${Math.round(bytes / 1e6)} MB`;
    console.log(
      `${name} (${megabytes(statSync(log).size)}): ${seconds.toFixed(1)} s, ${((userCPUTime + systemCPUTime) / 1e6).toFixed(1)} s of CPU, ${megabytes(maxRSS * 1024)} at most`,
    );
    console.log(`  ${stdout.split('\n')[0]}`);
  }
} finally {
  rmSync(directory, { recursive: true });
}
