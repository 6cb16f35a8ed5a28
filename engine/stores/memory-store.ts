import { LRUCache } from 'lru-cache';
import type { State } from '../../core/algorithms';
import type { Span } from '../../core/algorithms/calendar';
import { beganIn, entriesOf, type LedgerRow } from '../../core/algorithms/quota/ledger';
import { isQuotaId, type QuotaState } from '../../core/algorithms/quota/state';
import {
  type Change,
  isReversible,
  NOTHING_STORED,
  type Operation,
  type Snapshot,
  type Step,
  transition,
} from '../../core/algorithms/transition';
import { checkOptionNames } from '../../core/validate';
import { type Address, addressId, type LedgerId, type Store, type UpdateResult } from './store';

export interface MemoryStoreOptions {
  /** Beyond this many keys, the least recently used is forgotten, and so starts afresh. @default 100000 */
  readonly maxKeys?: number;
}

/** Counters in this process alone: for tests, simulations and single servers. */
export class MemoryStore implements Store {
  /** @internal */
  readonly keepsBilling = true;
  /** @internal */
  readonly takesTentative = true;
  private readonly items: LRUCache<string, MemorySnapshot>;

  constructor(options: MemoryStoreOptions = {}) {
    checkOptionNames('MemoryStore', options, 'maxKeys');
    this.items = new LRUCache({ maxSize: options.maxKeys ?? 100_000, sizeCalculation: () => 1 });
  }

  async read(address: Address): Promise<Snapshot> {
    return this.items.get(addressId(address)) ?? NOTHING_STORED;
  }

  async update(address: Address, change: Change): Promise<UpdateResult> {
    const id = addressId(address);
    const before = this.items.get(id) ?? new MemorySnapshot();
    const next = transition(change, before);
    const { applied, steps, writes } = next;
    if (change.tentative && !isReversible(next)) return { applied: false, snapshot: before };
    if (!writes) return { applied, snapshot: before };
    const snapshot = before.after(change.operation, steps);
    this.items.set(id, snapshot);
    return { applied, snapshot };
  }

  async ledger({ place, counterId }: LedgerId, span: Span): Promise<LedgerRow[]> {
    const state = this.items.peek(place)?.state(counterId) as QuotaState | undefined;
    return state ? entriesOf(state).filter((entry) => beganIn(span, entry)) : [];
  }

  async *ledgers(): AsyncGenerator<LedgerId> {
    for (const [place, item] of [...this.items]) {
      for (const counterId of item.counterIds().filter(isQuotaId)) yield { place, counterId };
    }
  }
}

export class MemorySnapshot implements Snapshot {
  constructor(private readonly counters = new Map<string, { state: State; blockedUntil?: number }>()) {}

  state(id: string): State | undefined {
    return this.counters.get(id)?.state;
  }

  blockedUntil(id: string): number | undefined {
    return this.counters.get(id)?.blockedUntil;
  }

  counterIds(): string[] {
    return [...this.counters.keys()];
  }

  after(operation: Operation, steps: readonly Step[]): MemorySnapshot {
    return new MemorySnapshot(new Map(this.counters)).record(operation, steps);
  }

  /** Changes the snapshot in place, so it is for one that nobody else holds. */
  record(operation: Operation, steps: readonly Step[]): this {
    for (const { counter, next, blocksUntil = this.blockedUntil(counter.id) } of steps) {
      this.counters.set(counter.id, { state: next, blockedUntil: operation === 'reset' ? undefined : blocksUntil });
    }
    return this;
  }
}
