import { LRUCache } from 'lru-cache';
import { CallRunner } from '../../limiter/call-runner';
import { Deadline } from '../../limiter/deadline';
import type { DynamoDbStore } from '../dynamodb/dynamodb-store';
import type { Item } from '../dynamodb/item';
import { type Address, addressId, type ReadOptions } from '../store';

interface OtherRegionsOptions {
  readonly syncIntervalMs: number;
  readonly syncTimeoutMs: number;
  readonly clock: () => number;
  readonly onSyncError?: (error: Error) => void;
}

const MAX_KEYS = 10_000;

/** What the other Regions have published, as one instance last saw it. */
export class OtherRegions {
  private readonly seen = new LRUCache<string, { items: Item[]; at: number }>({
    maxSize: MAX_KEYS,
    sizeCalculation: () => 1,
  });
  private readonly guard: CallRunner;

  constructor(
    readonly stores: readonly DynamoDbStore[],
    private readonly options: OtherRegionsOptions,
  ) {
    this.guard = new CallRunner(options.clock);
  }

  /** For decisions. It never rejects: without the global table, the totals last seen stand. */
  async recent(address: Address): Promise<Item[]> {
    const { syncIntervalMs, syncTimeoutMs, clock, onSyncError } = this.options;
    const last = this.seen.get(addressId(address));
    if (last !== undefined && Math.abs(clock() - last.at) < syncIntervalMs) return last.items;
    try {
      const call = { kind: 'refresh', key: address.key, deadline: new Deadline(syncTimeoutMs) } as const;
      return await this.guard.call(call, ({ signal }) => this.read(address, { consistent: false, signal }));
    } catch (error) {
      onSyncError?.(error as Error);
      return this.remembered(address);
    }
  }

  remembered(address: Address): Item[] {
    return this.seen.get(addressId(address))?.items ?? [];
  }

  /** For figures that are reported. It rejects, since one Region's part must not pass for the whole. */
  async read(address: Address, options: ReadOptions): Promise<Item[]> {
    const at = this.options.clock();
    const items = await Promise.all(this.stores.map((store) => store.read(address, options)));
    this.seen.set(addressId(address), { items, at });
    return items;
  }
}
