import { algorithmOf, holdsUntilRelease } from '../../core/algorithms';
import { type Change, changeFor, type Snapshot } from '../../core/algorithms/transition';
import { type Store, type UpdateOptions, type UpdateResult, wasNotApplied } from '../stores/store';
import type { CallRunner } from './call-runner';
import type { Work } from './deadline';
import type { DecisionContext, KeyResult } from './decision';
import type { Leases } from './leases';
import { byUnit, isBilled, type KeyCharge, recounted } from './request';
import { SharedWrites } from './shared-writes';
import type { SnapshotCache } from './snapshot-cache';
import { incidentOf, type ReportUsage } from './usage-incident';

/** Reads and changes counters in the store, beside what this instance remembers of them. */
export class Counters {
  /** How many charges of each key are under way. */
  private readonly charging = new Map<string, number>();
  private readonly shared: SharedWrites;

  constructor(
    private readonly store: Store,
    private readonly calls: CallRunner,
    readonly cache: SnapshotCache,
    readonly leases: Leases,
    private readonly random: () => number,
    private readonly report: ReportUsage,
  ) {
    this.shared = new SharedWrites(cache, async (...call) => this.inspected(await this.write(...call)));
  }

  get isAnswering(): boolean {
    return this.calls.failingSince === undefined;
  }

  get takesTentative(): boolean {
    return this.store.takesTentative === true && this.isAnswering;
  }

  /** The charges of this instance that memory does not show yet. */
  underWay({ id }: KeyCharge): number {
    return this.charging.get(id) ?? 0;
  }

  /** Any change that cannot be refused. */
  async apply(charge: KeyCharge, change: Change, context: DecisionContext): Promise<KeyResult> {
    const { snapshot } = this.inspected(await this.write(charge, change, context));
    this.cache.replace(charge, snapshot, context.now);
    if (change.operation === 'reset') this.leases.drop(charge);
    this.reportDropped(charge, change, snapshot);
    return { charge, snapshot, applied: true };
  }

  read(charge: KeyCharge, { deadline, now }: DecisionContext, consistent: boolean): Promise<Snapshot> {
    const call = { kind: 'read', key: charge.id, deadline } as const;
    const toConvert = consistent ? { counters: charge.counters, now } : undefined;
    return this.calls.call(call, ({ signal }) => this.store.read(charge.address, { consistent, signal, toConvert }));
  }

  private reportDropped(charge: KeyCharge, change: Change, snapshot: Snapshot): void {
    const counters = change.counters.filter((counter) => {
      const own = changeFor(change, counter);
      if (own.operation !== 'refund' || !isBilled(counter.limit)) return false;
      const state = snapshot.state(counter.id);
      return state === undefined || algorithmOf(counter.limit).dropsRefund?.(state, own);
    });
    if (counters.length === 0) return;
    for (const part of byUnit(recounted({ ...charge, cost: change.cost }, counters, Math.abs))) {
      this.report(incidentOf('RefundDropped', part, change.chargedAt));
    }
  }

  /** A charge that finds another of its key under way may share a write with those that arrive with it. */
  async update(charge: KeyCharge, change: Change, context: DecisionContext): Promise<UpdateResult> {
    const others = this.underWay(charge);
    this.charging.set(charge.id, others + 1);
    try {
      const sharing = others > 0 && this.store.sharesWrites ? this.shared.join(charge, context) : undefined;
      return (sharing && (await sharing)) ?? this.inspected(await this.write(charge, change, context));
    } finally {
      const left = this.underWay(charge) - 1;
      if (left > 0) this.charging.set(charge.id, left);
      else this.charging.delete(charge.id);
    }
  }

  private write(charge: KeyCharge, change: Change, context: DecisionContext): Promise<UpdateResult> {
    const kind = change.operation === 'consume' ? 'charge' : onlyFreesSlots(change) ? 'release' : 'settlement';
    const write: Work<UpdateResult> = (call) =>
      this.store.update(charge.address, change, new WriteOptions(call, this.cache.known(charge), this.random));
    const work = charge.counters.some(({ limit }) => isBilled(limit)) ? this.watched(charge, write, context) : write;
    return this.calls.call({ kind, key: charge.id, deadline: context.deadline }, work);
  }

  private inspected(outcome: UpdateResult): UpdateResult {
    if (outcome.evictionRisk !== undefined) this.report({ metric: 'EvictionRisk', reason: outcome.evictionRisk });
    return outcome;
  }

  /** Notes whether the write's fate is known. A failing store must first answer a read, so that few are in doubt. */
  private watched(charge: KeyCharge, write: Work<UpdateResult>, { inDoubt }: DecisionContext): Work<UpdateResult> {
    return async (call) => {
      if (!this.isAnswering) {
        await this.store.read(charge.address, { consistent: false, signal: call.signal });
        call.signal.throwIfAborted();
      }
      inDoubt.add(charge);
      try {
        const outcome = await write(call);
        inDoubt.delete(charge);
        return outcome;
      } catch (error) {
        if (wasNotApplied(error)) inDoubt.delete(charge);
        throw error;
      }
    };
  }
}

/** Slots are freed by name, so doing it twice does no harm. */
function onlyFreesSlots({ operation, counters }: Change): boolean {
  return operation === 'refund' && counters.every(({ limit }) => holdsUntilRelease(limit));
}

/** A class, because an object literal with a getter is slow to make. */
class WriteOptions implements UpdateOptions {
  constructor(
    private readonly call: { readonly signal: AbortSignal },
    readonly known: Snapshot | undefined,
    readonly random: () => number,
  ) {}

  get signal(): AbortSignal {
    return this.call.signal;
  }
}
