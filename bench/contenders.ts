import { RateLimiterDynamo, RateLimiterRes } from 'rate-limiter-flexible';
import { DynamoDbStore, type Limit, Limiter, quota, tokenBucket } from '../runtime';
import type { BenchTable } from './engine';
import { CAPACITY, REFILL_PER_SECOND } from './workloads';

/** One Lambda instance's limiter. It resolves to whether the request is admitted. */
type Instance = (key: string) => Promise<boolean>;

export interface Contender {
  readonly name: string;
  readonly keyAttribute: string;
  /** Instances read the time from `Date.now`, which the benchmark replaces. */
  instance(table: BenchTable, random: () => number): Instance;
}

const burst = tokenBucket({ capacity: CAPACITY, refill: REFILL_PER_SECOND });

function ours(name: string, limits: Record<string, Limit>): Contender {
  return {
    name,
    keyAttribute: 'pk',
    instance(table, random) {
      const limiter = new Limiter({
        store: new DynamoDbStore(table),
        clock: () => Date.now(),
        random,
        storeTimeoutMs: 600_000,
      });
      return async (key) => (await limiter.consume({ key, limits })).allowed;
    },
  };
}

/** Its DynamoDB store has only fixed windows. This one has the bucket's capacity and its long-run rate. */
function peer(name: string, options: { inMemoryBlockOnConsumed?: number }): Contender {
  return {
    name,
    keyAttribute: 'key',
    instance({ client, tableName }) {
      const settings = { storeClient: client, tableName, tableCreated: true, ttlSet: true, ...options };
      const limiter = new RateLimiterDynamo({ ...settings, points: CAPACITY, duration: CAPACITY / REFILL_PER_SECOND });
      return (key) =>
        limiter.consume(key).then(
          () => true,
          (refusal: unknown) => (refusal instanceof RateLimiterRes ? false : Promise.reject(refusal)),
        );
    },
  };
}

export const OURS = ours('bucket', { burst });
export const OURS_WITH_QUOTA = ours('bucket and quota', { burst, monthly: quota({ limit: 1e9, period: 'month' }) });
export const PEER = peer('peer', {});
export const PEER_WITH_BLOCK = peer('peer with block', { inMemoryBlockOnConsumed: CAPACITY });
