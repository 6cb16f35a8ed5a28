import { algorithmOf, capacityOf, type Limit } from '../../core/algorithms';
import { overdraws, type Step, type Transition, transition } from '../../core/algorithms/transition';
import { consuming } from '../../engine/limiter/decision';
import { type KeyCharge, neverFits, partOf } from '../../engine/limiter/request';
import { MemorySnapshot } from '../../engine/stores/memory-store';
import { Demand } from './demand';

interface ReplayedDecision {
  /** The limit that refused for longest, if any did. */
  readonly refusedBy?: Limit;
  /** Shadow limits that would have refused. */
  readonly wouldRefuse: readonly Limit[];
  /** Items that a deployment would write. */
  readonly writes: number;
}

interface ReplayedItem {
  readonly snapshot: MemorySnapshot;
  demands: readonly Demand[];
  /** The position in the replay after which no request can touch this item. */
  readonly neededUntil: number;
}

interface Trial extends Transition {
  readonly charge: KeyCharge;
  readonly item: ReplayedItem;
}

interface CounterHooks {
  /** The last position at which the subject of this limit, in the current request, appears in the log. */
  readonly neededUntil: (limit: Limit) => number;
  /** Gets each subject's demand on each limit, once it is final. */
  readonly retire: (demand: Demand) => void;
}

const FIRST_SWEEP = 2000;

/**
 * The engine's transitions, in the order in which `Limiter.consumeAll` applies them. The `Limiter` itself is several
 * times slower, because of what a replay has no use for: deadlines, its own memory, and the figures for headers.
 */
export class ReplayCounters {
  private readonly items = new Map<string, ReplayedItem>();
  private sweepAt = FIRST_SWEEP;

  constructor(private readonly hooks: CounterHooks) {}

  decide(charges: readonly KeyCharge[], now: number): ReplayedDecision {
    const attempts = charges.map((charge) => this.attempt(charge, now));
    if (attempts.every(({ applied, charge }) => applied && !charge.shadow)) {
      for (const attempt of attempts) store(attempt);
      return { wouldRefuse: [], writes: attempts.length };
    }
    const enforced = attempts.filter(({ charge }) => !charge.address.shadow);

    // A plain refusal is seen before anything is written. One that starts a block is found only in its turn.
    const plain = enforced.filter(({ writes }) => !writes);
    if (plain.length > 0) return { refusedBy: longestWait(plain), wouldRefuse: [], writes: 0 };
    const refusing = enforced.findIndex(({ applied }) => !applied);
    if (refusing >= 0) {
      for (const attempt of enforced.slice(0, refusing + 1)) store(attempt);
      for (const attempt of enforced.slice(0, refusing)) giveBack(attempt, now);
      return { refusedBy: longestWait([enforced[refusing] as Trial]), wouldRefuse: [], writes: 2 * refusing + 1 };
    }

    const written = attempts.filter(({ writes }) => writes);
    for (const attempt of written) store(attempt);
    const counted = attempts.filter((attempt) => !attempt.applied && countQuotas(attempt, now));
    const wouldRefuse = attempts.flatMap(({ charge, steps }) =>
      steps.filter((step) => waitOf(step) > 0 || isOverdrawn(charge, step)).map(({ counter }) => counter.limit),
    );
    return { wouldRefuse, writes: written.length + counted.length };
  }

  /** Forgets subjects that have made their last request, so that memory follows those who are active at once. */
  sweep(position: number): void {
    if (this.items.size < this.sweepAt && position !== Infinity) return;
    for (const [id, item] of this.items) {
      if (item.neededUntil > position) continue;
      for (const demand of item.demands) this.hooks.retire(demand);
      this.items.delete(id);
    }
    this.sweepAt = FIRST_SWEEP + 1.25 * this.items.size;
  }

  private attempt(charge: KeyCharge, now: number): Trial {
    let item = this.items.get(charge.id);
    if (item === undefined) {
      const neededUntil = this.hooks.neededUntil(charge.counters[0]?.limit as Limit);
      item = { snapshot: new MemorySnapshot(), demands: [], neededUntil };
      this.items.set(charge.id, item);
    }
    for (const { id, limit, cost = charge.cost } of charge.counters) {
      const known = item.demands.find((demand) => demand.limit === limit);
      const demand = known ?? new Demand(limit, id);
      if (known === undefined || known.superseded) {
        const earlier = item.demands.find(({ counterId, superseded }) => counterId === id && !superseded);
        if (earlier) demand.takeOver(earlier, now);
      }
      // `push` would reserve room for many more, in each of very many items.
      if (known === undefined) item.demands = item.demands.concat(demand);
      demand.add(cost, now);
    }
    const { applied, steps, writes } = transition(consuming(charge, now), item.snapshot);
    const fits = !neverFits(charge);
    return { charge, item, steps, applied: applied && fits, writes: writes && fits };
  }
}

function store({ item, steps }: Trial): void {
  item.snapshot.record('consume', steps);
}

function giveBack({ charge, item }: Trial, now: number): void {
  const { steps } = transition({ ...consuming(charge, now), operation: 'refund' }, item.snapshot);
  item.snapshot.record('refund', steps);
}

/** Quotas in shadow mode count a request that their charge would refuse. Returns whether it has any. */
function countQuotas({ charge, item }: Trial, now: number): boolean {
  const billed = partOf(charge, 'billed');
  if (billed === undefined) return false;
  const { steps } = transition({ ...consuming(billed, now), operation: 'charge' }, item.snapshot);
  item.snapshot.record('charge', steps);
  return true;
}

function isOverdrawn(charge: KeyCharge, { counter: { limit }, change, current }: Step): boolean {
  return overdraws(charge, limit) && algorithmOf(limit).waitMs(limit, current, change) > 0;
}

function waitOf({ counter, change: { cost }, waitMs }: Step): number {
  return cost > capacityOf(counter.limit) ? Infinity : waitMs;
}

function longestWait(refusals: readonly Trial[]): Limit {
  const waits = refusals.flatMap(({ steps }) => steps.map((step) => ({ step, ms: waitOf(step) })));
  return waits.reduce((a, b) => (b.ms > a.ms ? b : a)).step.counter.limit;
}
