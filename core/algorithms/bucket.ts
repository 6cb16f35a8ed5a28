import { quote, wholeNumber } from '../validate';
import { type Algorithm, type Debit, isSettling, type Pace, SETTLING_MS } from './algorithm';
import { divideUp, max, min } from './bigint';
import { DAY_MS } from './calendar';
import {
  amount,
  commonOptions,
  complete,
  duration,
  type LeasableOptions,
  type LimitOptions,
  leasableOptions,
  MAX_AMOUNT,
} from './options';
import { type Rate, rateOf } from './rate';

const MIN_REFILL = 1e-6;

export interface TokenBucketOptions extends LeasableOptions {
  /** The most tokens the bucket holds, which is the largest burst. */
  readonly capacity: number;
  /** Tokens added per interval, continuously. May be fractional. */
  readonly refill: number;
  /** @default 1000 */
  readonly intervalMs?: number;
}

export interface TokenBucket extends TokenBucketOptions {
  readonly kind: 'tokenBucket';
  readonly intervalMs: number;
}

export interface LeakyBucketOptions extends LimitOptions {
  /** Tokens let out per interval, evenly. May be fractional. */
  readonly rate: number;
  /** @default 1000 */
  readonly intervalMs?: number;
  /** Tokens that may wait behind the one being let out. */
  readonly queue: number;
  /** A request that would wait longer is refused. @default - as long as the queue takes */
  readonly maxWaitMs?: number;
}

export interface LeakyBucket extends LeakyBucketOptions {
  readonly kind: 'leakyBucket';
  readonly intervalMs: number;
}

/** Allows bursts up to a capacity, and a steady rate after that. */
export function tokenBucket(options: TokenBucketOptions): TokenBucket {
  return complete(options, {
    kind: 'tokenBucket',
    capacity: amount('A token bucket\'s "capacity"', options.capacity),
    refill: refillRate('A token bucket\'s "refill"', options.refill),
    intervalMs: duration("A token bucket's interval", 'intervalMs', options.intervalMs ?? 1000),
    ...leasableOptions(options),
  });
}

/** Delays requests to a steady rate: an admitted one must wait for its decision's `delayMs`. */
export function leakyBucket(options: LeakyBucketOptions): LeakyBucket {
  const { maxWaitMs } = options;
  return complete(
    options,
    {
      kind: 'leakyBucket',
      rate: refillRate('A leaky bucket\'s "rate"', options.rate),
      intervalMs: duration("A leaky bucket's interval", 'intervalMs', options.intervalMs ?? 1000),
      queue: wholeNumber('A leaky bucket\'s "queue"', options.queue, 0, MAX_AMOUNT),
      ...(maxWaitMs !== undefined && {
        maxWaitMs: duration("A leaky bucket's longest wait", 'maxWaitMs', maxWaitMs, 0),
      }),
      ...commonOptions(options),
    },
    ['maxWaitMs'],
  );
}

/**
 * A token bucket as one number: the moment it is full again (GCRA). That moment is counted in ticks, so that all
 * arithmetic is exact. A millisecond is `rate.tokens` ticks and a token is `rate.perMs` ticks.
 */
export interface BucketState {
  readonly rate: Rate;
  readonly capacity: number;
  readonly fullAt: bigint;
  readonly conversion?: Conversion;
}

interface Conversion {
  readonly at: number;
  /** Tokens that a downgrade wrote off. An upgrade within a day brings them back, or switching would mint tokens. */
  readonly forgiven: bigint;
}

/** A leaky bucket is the same meter. What it has used is its queue, and a request waits for what is ahead of it. */
export type BucketLimit = TokenBucket | LeakyBucket;

const meter: Omit<Algorithm<BucketLimit, BucketState>, 'parse' | 'describe'> = {
  family: 'b',
  size: capacityOf,
  pace: paceOf,

  empty: (limit) => ({ rate: rateOfLimit(limit), capacity: capacityOf(limit), fullAt: 0n }),

  convert(limit, stored, now) {
    if (isCurrent(limit, stored) || isSettling(stored.conversion?.at, now)) return stored;
    const rate = rateOfLimit(limit);
    const used = divideUp(usedTicks(stored, now) * rate.perMs, stored.rate.perMs);
    const idleMs = max(0n, ticksAt(stored, now) - stored.fullAt) / stored.rate.tokens;
    const owed = used + max(0n, forgivenTokens(stored, now) * rate.perMs - idleMs * rate.tokens);
    // A smaller bucket starts empty at worst. Only debt that `charge` ran up survives.
    const debt = max(0n, used - BigInt(stored.capacity) * rate.perMs);
    const kept = min(owed, BigInt(capacityOf(limit)) * rate.perMs + debt);
    return {
      rate,
      capacity: capacityOf(limit),
      fullAt: BigInt(now) * rate.tokens + kept,
      conversion: { at: now, forgiven: divideUp(owed - kept, rate.perMs) },
    };
  },

  waitMs(limit, state, charge) {
    const capacity = usableCapacity(limit, state);
    const excess = usedTicks(state, charge.now) - usedTicksAllowed(limit, state, charge.cost);
    const wait = Number(divideUp(excess, state.rate.tokens));
    if (wait === 0 || state.conversion === undefined || isCurrent(limit, state)) return wait;
    const settlesIn = state.conversion.at + SETTLING_MS - charge.now;
    if (wait < settlesIn && charge.cost <= capacity) return wait;
    return Math.max(settlesIn, waitAcrossConversion(limit, state, charge));
  },

  take: (_limit, state, { cost, now }) => ({
    rate: state.rate,
    capacity: state.capacity,
    fullAt: max(state.fullAt, ticksAt(state, now)) + ticksOf(state, cost),
    conversion: state.conversion,
  }),

  refund: (_limit, state, { cost }) => ({ ...state, fullAt: state.fullAt - ticksOf(state, cost) }),

  reset: (limit, _state, now) => meter.empty(limit, now),

  balance(limit, state, now) {
    const used = usedTicks(state, now);
    const capacity = usableCapacity(limit, state);
    return {
      remaining: Math.max(0, capacity - Number(divideUp(used, state.rate.perMs))),
      resetMs: Number(divideUp(used, state.rate.tokens)),
      windowMs: Number(divideUp(ticksOf(state, capacity), state.rate.tokens)),
    };
  },
};

export const tokenBucketAlgorithm: Algorithm<TokenBucket, BucketState> = {
  ...meter,
  parse: tokenBucket,
  describe: ({ capacity, refill, intervalMs }, { number, per }) =>
    `${number(capacity)} at once, refilled at ${number(refill)} ${per(intervalMs)}`,
};

export const leakyBucketAlgorithm: Algorithm<LeakyBucket, BucketState> = {
  ...meter,
  parse: leakyBucket,
  describe: ({ rate, intervalMs, queue }, { number, per }) =>
    `${number(rate)} ${per(intervalMs)}, with ${number(queue)} waiting`,
  longestDelayMs: ({ queue, intervalMs, rate, maxWaitMs = Infinity }) =>
    Math.min(Math.ceil((queue * intervalMs) / rate), maxWaitMs),
  delayMs: (_limit, state, { cost, now }) =>
    Number(divideUp(usedTicks(state, now) - ticksOf(state, cost), state.rate.tokens)),
};

function capacityOf(limit: BucketLimit): number {
  return limit.kind === 'leakyBucket' ? limit.queue + 1 : limit.capacity;
}

function paceOf(limit: BucketLimit): Pace {
  return { tokens: limit.kind === 'leakyBucket' ? limit.rate : limit.refill, perMs: limit.intervalMs };
}

function refillRate(what: string, value: number): number {
  if (typeof value === 'number' && value >= MIN_REFILL && value <= MAX_AMOUNT) return value;
  throw new RangeError(
    `${what} is ${quote(value)}. Use a number from ${MIN_REFILL} to ${MAX_AMOUNT}, and a longer interval for slower rates.`,
  );
}

export function ticksAt({ rate }: BucketState, ms: number): bigint {
  return BigInt(ms) * rate.tokens;
}

export function ticksOf({ rate }: BucketState, tokens: number): bigint {
  return BigInt(tokens) * rate.perMs;
}

/** The most that may be in use for the cost still to fit. */
export function usedTicksAllowed(limit: BucketLimit, state: BucketState, cost: number): bigint {
  return withinLongestWait(limit, state, ticksOf(state, usableCapacity(limit, state) - cost));
}

function withinLongestWait(limit: BucketLimit, state: BucketState, ticks: bigint): bigint {
  return limit.kind === 'leakyBucket' && limit.maxWaitMs !== undefined
    ? min(ticks, ticksAt(state, limit.maxWaitMs))
    : ticks;
}

const rates = new WeakMap<BucketLimit, Rate>();

function rateOfLimit(limit: BucketLimit): Rate {
  let rate = rates.get(limit);
  if (rate === undefined) {
    rate = rateOf(paceOf(limit).tokens, limit.intervalMs);
    rates.set(limit, rate);
  }
  return rate;
}

/** While other settings are settling, the stricter of the two capacities holds. */
export function usableCapacity(limit: BucketLimit, state: BucketState): number {
  return Math.min(capacityOf(limit), state.capacity);
}

function usedTicks(state: BucketState, now: number): bigint {
  return max(0n, state.fullAt - ticksAt(state, now));
}

function forgivenTokens({ conversion }: BucketState, now: number): bigint {
  return conversion !== undefined && now < conversion.at + DAY_MS ? conversion.forgiven : 0n;
}

function isCurrent(limit: BucketLimit, { rate, capacity }: BucketState): boolean {
  const wanted = rateOfLimit(limit);
  return capacity === capacityOf(limit) && rate.tokens === wanted.tokens && rate.perMs === wanted.perMs;
}

/** The retry itself converts, so until then usage drains at the stored rate, and what was forgiven after that. */
function waitAcrossConversion(limit: BucketLimit, state: BucketState, { cost, now }: Debit): number {
  const rate = rateOfLimit(limit);
  const room = BigInt(capacityOf(limit) - cost) - forgivenTokens(state, now);
  const draining = divideUp(
    usedTicks(state, now) - withinLongestWait(limit, state, max(0n, room) * state.rate.perMs),
    state.rate.tokens,
  );
  return Number(draining + divideUp(-room * rate.perMs, rate.tokens));
}
