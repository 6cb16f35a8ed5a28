import { fork } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  type Enforcement,
  POLICY_DEFAULTS,
  POLICY_FILE,
  type Policy,
  type Subject,
  TABLE_NAME_VARIABLE,
} from '../core/policy';
import { METRICS_DEFAULTS } from '../core/policy/metrics';
import { quota, tokenBucket } from '../runtime';
import { endpoint } from './engine';

interface WarmFigures {
  readonly cpuMicros: number;
  /** The median time of a request. */
  readonly wallMs: number;
}

/** A bundle in a process of its own, as one Lambda instance. */
export interface Instance {
  /** Loading the bundle and answering one request. */
  readonly coldMs: number;
  serve(calls: number): Promise<WarmFigures>;
  heapMb(): Promise<number>;
  stop(): Promise<void>;
}

/** What `invoke.cjs` is told. */
interface Run {
  readonly bundle: string;
  readonly routes: number;
  readonly tenants: number;
  readonly warmUp: number;
  /** For a proxy: how long its backend takes once the warm-up is over, and what it reports in `X-Limiter-Used`. */
  readonly backend?: { readonly endpoint: string; readonly ms: number; readonly used?: string };
}

export function instanceEnvironment(tableName: string): NodeJS.ProcessEnv {
  return {
    ...process.env,
    AWS_ENDPOINT_URL: endpoint(),
    AWS_LAMBDA_FUNCTION_NAME: 'bench',
    [TABLE_NAME_VARIABLE]: tableName,
  };
}

/** Resolves once the instance has had its warm-up. */
export async function startInstance(run: Run, tableName: string): Promise<Instance> {
  const child = fork(join(__dirname, 'invoke.cjs'), [JSON.stringify(run)], {
    env: { ...instanceEnvironment(tableName), AWS_ENDPOINT_URL_LAMBDA: run.backend?.endpoint },
    execArgv: ['--expose-gc'],
    stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
  });
  const exited = once(child, 'exit');
  const reply = async <T>(question?: { calls?: number }): Promise<T> => {
    if (question) child.send(question);
    const failure = exited.then(() => Promise.reject(new Error(`${run.bundle} failed.`)));
    return (await Promise.race([once(child, 'message'), failure]))[0];
  };
  return {
    coldMs: await reply(),
    serve: (calls) => reply({ calls }),
    heapMb: () => reply({}),
    async stop() {
      child.disconnect();
      await exited;
    },
  };
}

interface Staging {
  readonly door?: Enforcement;
  /** Subjects beside the tenant, each with a bucket. */
  readonly further?: readonly Subject[];
  readonly recordCacheMs?: number;
}

/** An asset as the construct makes it: API keys, a bucket and a quota, and a rule for each route. */
export function stage(
  scratch: string,
  routes: number,
  { door = 'authorizer', further = [], recordCacheMs = POLICY_DEFAULTS.recordCacheMs }: Staging = {},
): string {
  const patterns = Array.from({ length: routes }, (_, i) => `GET /r${i}/{id}`);
  const burst = tokenBucket({ capacity: 10_000, refill: 1000 });
  const limits = {
    burst: { ...burst, by: 'tenant' },
    monthly: { ...quota({ limit: 1e9, period: 'month' }), by: 'tenant' },
  } as const;
  const policy: Policy = {
    ...POLICY_DEFAULTS,
    version: 1,
    metrics: METRICS_DEFAULTS,
    storeTimeoutMs: 5000,
    recordCacheMs,
    identities: [{ kind: 'apiKey', header: 'x-api-key' }],
    limits: Object.fromEntries(further.map((by) => [by, { ...burst, by }])),
    plans: { standard: { limits } },
    defaultPlan: 'standard',
    rules: patterns.map((pattern) => ({ pattern, cost: 2 })),
    methods: Object.fromEntries(patterns.map((pattern) => [pattern, { identities: [0] }])),
    proxy:
      door === 'proxy'
        ? { backendArn: 'arn:aws:lambda:us-east-1:123456789012:function:backend', exempt: {} }
        : undefined,
  };
  const directory = mkdtempSync(join(scratch, 'asset-'));
  cpSync(`dist/bundles/${door}/index.js`, join(directory, 'index.js'));
  writeFileSync(join(directory, POLICY_FILE), JSON.stringify(policy));
  return join(directory, 'index.js');
}
