import type { Redis } from 'ioredis';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import { algorithmOf } from '../core/algorithms';
import type { Limit } from '../runtime';
import { clientOf, startServer } from '../test/redis/server';
import { median } from './percentile';
import { startTable } from './report';

// The shipped bundles, because tsx adds a call to every closure that the source creates, and none to the peer's.
const { fixedWindow, Limiter, tokenBucket }: typeof import('../runtime') = require('../dist/bundles/runtime.js');
const { RedisStore }: typeof import('../runtime/redis') = require('../dist/bundles/redis.js');

interface RedisFigure {
  /** The median of the rounds. */
  readonly decisionsPerSecond: number;
  /** To rate-limiter-flexible in the same round; the median. */
  readonly ratio: number;
  /** Processor time of this process, and time inside the server's script calls, for each decision. */
  readonly clientMicros: number;
  readonly serverMicros: number;
}

/** `storeAlone` is the token bucket without `Limiter`. */
type RedisFigures = Record<'rateLimiterFlexible' | 'tokenBucket' | 'fixedWindow' | 'storeAlone', RedisFigure>;

type Decide = (key: string) => Promise<unknown>;
type Round = Omit<RedisFigure, 'ratio'>;

const LOADS = {
  'one at a time': { inFlight: 1, keys: 1000 },
  '64 in flight on one key': { inFlight: 64, keys: 1 },
  '64 in flight on different keys': { inFlight: 64, keys: 1000 },
};
type Load = (typeof LOADS)[keyof typeof LOADS];
/** Each contender runs this often, in turn, for `ROUND_MS` or `MAX_DECISIONS`. Short turns cancel the machine's drift. */
const ROUNDS = 101;
const ROUND_MS = 100;
const WARM_UP_ROUNDS = 10;
const MAX_DECISIONS = 100_000;
const PLENTY = 1_000_000_000;

/** Admitted decisions through one ioredis client, on a loopback server started from TEST_REDIS_SERVER. */
async function measureRedis(load: Load): Promise<RedisFigures> {
  const server = await startServer();
  const client = clientOf(server);
  try {
    const entries = Object.entries(contenders(client)).map(([name, decide]) => ({ name, decide, seen: [] as Round[] }));
    for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
      for (const { decide, seen } of entries) {
        const result = await runRound(client, decide, load);
        if (round >= 0) seen.push(result);
      }
    }
    const peer = entries[0]?.seen ?? [];
    const figures = entries.map(({ name, seen }) => [
      name,
      {
        decisionsPerSecond: median(seen.map((round) => round.decisionsPerSecond)),
        ratio: median(seen.map((round, i) => round.decisionsPerSecond / (peer[i] as Round).decisionsPerSecond)),
        clientMicros: median(seen.map((round) => round.clientMicros)),
        serverMicros: median(seen.map((round) => round.serverMicros)),
      },
    ]);
    return Object.fromEntries(figures);
  } finally {
    client.disconnect();
    await server.stop();
  }
}

function contenders(client: Redis): Record<keyof RedisFigures, Decide> {
  const peer = new RateLimiterRedis({ storeClient: client, points: PLENTY, duration: 60 });
  const through = (application: string, limit: Limit): Decide => {
    const limiter = new Limiter({ store: new RedisStore({ client, application }) });
    const limits = { limit };
    return (key) => limiter.consume({ key, limits });
  };
  const bucket = tokenBucket({ capacity: PLENTY, refill: 10 });
  const store = new RedisStore({ client, application: 'alone' });
  const counters = [{ id: `limit.${algorithmOf(bucket).family}`, name: 'limit', limit: bucket }];
  const call = { signal: new AbortController().signal };
  return {
    rateLimiterFlexible: (key) => peer.consume(key),
    tokenBucket: through('bucket', bucket),
    fixedWindow: through('window', fixedWindow({ limit: PLENTY, windowMs: 60_000 })),
    storeAlone(key) {
      const now = Date.now();
      return store.update(
        { key, shadow: false },
        { operation: 'consume', counters, cost: 1, now, chargedAt: now },
        call,
      );
    },
  };
}

async function runRound(client: Redis, decide: Decide, { inFlight, keys }: Load): Promise<Round> {
  await client.config('RESETSTAT');
  const [started, cpu] = [performance.now(), process.cpuUsage()];
  let count = 0;
  const work = async (): Promise<void> => {
    while (count < MAX_DECISIONS && performance.now() - started < ROUND_MS) await decide(`tenant-${count++ % keys}`);
  };
  await Promise.all(Array.from({ length: inFlight }, work));
  const [elapsedMs, { user, system }] = [performance.now() - started, process.cpuUsage(cpu)];
  const serverMicros = /cmdstat_evalsha:.*usec_per_call=([\d.]+)/.exec(await client.info('commandstats'))?.[1];
  return {
    decisionsPerSecond: (count * 1000) / elapsedMs,
    clientMicros: (user + system) / count,
    serverMicros: Number(serverMicros),
  };
}

export async function compareRedis(): Promise<void> {
  process.env.TEST_REDIS_SERVER ??= 'redis-server';
  for (const [title, load] of Object.entries(LOADS)) {
    const row = startTable(`Redis, ${title}`, '', 'Decisions a second', 'To the peer', 'Client CPU, µs', 'Script, µs');
    for (const [name, figure] of Object.entries(await measureRedis(load))) {
      row(
        name,
        Math.round(figure.decisionsPerSecond),
        `${figure.ratio.toFixed(2)}×`,
        figure.clientMicros.toFixed(0),
        figure.serverMicros.toFixed(0),
      );
    }
  }
}
