import { algorithmOf, capacityOf, isPrepaid, type Limit } from '../../core/algorithms';
import type { Balance } from '../../core/algorithms/algorithm';
import { assess, type Change, overdraws, type Snapshot, type Step } from '../../core/algorithms/transition';
import type { Deadline } from './deadline';
import type { KeyCharge } from './request';

/**
 * - `limit`: too few tokens are left.
 * - `blocked`: the limit was exceeded, and has a `blockMs`.
 * - `busy`: the key has more traffic than its item can take, so this instance is backing off.
 * - `degraded`: the store is down, and this instance has granted its share of the limit.
 * - `addressBlocked`: an operator has blocked the caller's address. A `Limiter` never gives this.
 * - `noCredit`: a quota has too few credits left, and waiting does not help.
 * - `costExceedsCapacity`: the cost can never fit, and waiting does not help.
 */
export type RefusalReason =
  'limit' | 'blocked' | 'busy' | 'degraded' | 'addressBlocked' | 'noCredit' | 'costExceedsCapacity';

export interface LimitStatus extends Balance {
  readonly key: string;
  readonly name: string;
  readonly kind: Limit['kind'];
  /** What `limit`, `remaining` and `cost` count, if the limit has a unit. */
  readonly unit?: string;
  /** The capacity or limit. A quota's includes its credits and overage. */
  readonly limit: number;
  readonly cost: number;
  readonly shadow: boolean;
  /** Zero unless this limit refused; `Infinity` if the cost can never fit. */
  readonly retryAfterMs: number;
  readonly reason?: RefusalReason;
  /** How long an admitted request must wait for its turn. Zero except under a leaky bucket. */
  readonly delayMs: number;
  /** The instant at which the cost was booked. */
  readonly at: number;
}

/** The verdict, with the figures of the limit that refused for longest or, if none did, of the tightest. */
export interface Decision extends LimitStatus {
  readonly allowed: boolean;
  /** Every limit that was looked at. A refusal can come before all have been. */
  readonly limits: readonly LimitStatus[];
  /** The names of the shadow limits that would have refused. */
  readonly wouldRefuse: readonly string[];
  /** Names the slots that the request holds, under a concurrency limit. */
  readonly holder?: string;
  /** Set if the store failed and this instance decided alone. */
  readonly storeError?: Error;
}

export interface DecisionContext {
  /** Read once for each decision. */
  readonly now: number;
  readonly deadline: Deadline;
  /** The charges with billed quotas whose last write was sent, and may or may not have been applied. */
  readonly inDoubt: Set<KeyCharge>;
}

/** What became of one charge. */
export interface KeyResult {
  readonly charge: KeyCharge;
  readonly snapshot: Snapshot;
  /** Whether the snapshot already includes the change. */
  readonly applied: boolean;
  /** Refuses for this long, even if the snapshot shows room. */
  readonly backOffMs?: number;
}

export function consuming({ counters, cost, holder, plan, shadow }: KeyCharge, now: number): Change {
  return { operation: 'consume', counters, cost, now, chargedAt: now, holder, plan, shadow };
}

export function statusesOf({ charge, snapshot, applied, backOffMs = 0 }: KeyResult, now: number): LimitStatus[] {
  const statuses = assess(consuming(charge, now), snapshot).steps.map((step) => statusOf(charge, step, applied, now));
  if (backOffMs === 0) return statuses;
  const tightest = mostBinding(statuses);
  if (backOffMs <= tightest.retryAfterMs) return statuses;
  const backingOff = { ...tightest, retryAfterMs: backOffMs, reason: tightest.reason ?? 'busy' };
  return statuses.map((status) => (status === tightest ? backingOff : status));
}

export function statusesOfAll(results: readonly KeyResult[], now: number): LimitStatus[] {
  // `flatMap` is slow, and most requests have one key.
  return results.length === 1
    ? statusesOf(results[0] as KeyResult, now)
    : results.flatMap((result) => statusesOf(result, now));
}

// These two run for every request, and spelling the fields out is several times faster than spreading them.
function statusOf(charge: KeyCharge, step: Step, applied: boolean, now: number): LimitStatus {
  const { address } = charge;
  const {
    counter,
    current,
    change: { cost },
  } = step;
  const algorithm = algorithmOf(counter.limit);
  // A block that only a refusal would set off is not in force yet.
  const blocked = step.blocked && step.blocksUntil === undefined;
  const overdrawn = overdraws(charge, counter.limit);
  const waitMs =
    step.blocksUntil === undefined && !overdrawn
      ? step.waitMs
      : algorithm.waitMs(counter.limit, current, { cost: overdrawn && applied ? 0 : cost, now });
  const limit = algorithm.capacity?.(counter.limit, current, now) ?? capacityOf(counter.limit);
  const { remaining, resetMs, windowMs } = algorithm.balance(counter.limit, current, now);
  const prepaid = isPrepaid(counter.limit);
  const retryAfterMs = (applied && !overdrawn) || cost === 0 ? 0 : cost > limit && !prepaid ? Infinity : waitMs;
  const hopeless = prepaid ? 'noCredit' : 'costExceedsCapacity';
  return {
    key: address.key,
    name: counter.name,
    kind: counter.limit.kind,
    unit: counter.limit.unit,
    limit,
    cost,
    shadow: charge.observed,
    remaining: blocked && !applied ? 0 : remaining,
    resetMs,
    windowMs,
    retryAfterMs,
    delayMs:
      retryAfterMs === 0 && cost > 0
        ? (algorithm.delayMs?.(counter.limit, current, { cost: applied ? cost : 0, now }) ?? 0)
        : 0,
    reason: retryAfterMs === 0 ? undefined : retryAfterMs === Infinity ? hopeless : blocked ? 'blocked' : 'limit',
    at: algorithm.bookedAt?.(current, now) ?? now,
  };
}

export function decisionOf(limits: readonly LimitStatus[], storeError?: Error, holder?: string): Decision {
  const enforced = limits.some(isShadow) ? limits.filter((status) => !isShadow(status)) : limits;
  const binding = mostBinding(enforced.length > 0 ? enforced : limits);
  const allowed = binding.shadow || binding.retryAfterMs === 0;
  return {
    allowed,
    key: binding.key,
    name: binding.name,
    kind: binding.kind,
    unit: binding.unit,
    limit: binding.limit,
    cost: binding.cost,
    shadow: binding.shadow,
    remaining: binding.remaining,
    resetMs: binding.resetMs,
    windowMs: binding.windowMs,
    retryAfterMs: allowed ? 0 : binding.retryAfterMs,
    reason: allowed ? undefined : binding.reason,
    delayMs: allowed ? enforced.reduce((longest, { delayMs }) => Math.max(longest, delayMs), 0) : 0,
    at: limits.reduce((latest, { at }) => Math.max(latest, at), 0),
    limits,
    wouldRefuse: allowed ? limits.filter((status) => status.retryAfterMs > 0).map((status) => status.name) : [],
    holder,
    storeError,
  };
}

function isShadow({ shadow }: LimitStatus): boolean {
  return shadow;
}

function mostBinding(statuses: readonly LimitStatus[]): LimitStatus {
  return statuses.reduce((a, b) => {
    const order = b.retryAfterMs - a.retryAfterMs || requestsLeft(a) - requestsLeft(b) || b.resetMs - a.resetMs;
    return order > 0 ? b : a;
  });
}

function requestsLeft({ remaining, cost }: LimitStatus): number {
  return remaining / Math.max(1, cost);
}
