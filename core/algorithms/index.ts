import { oneOf, quote } from '../validate';
import type { Algorithm } from './algorithm';
import { leakyBucketAlgorithm, tokenBucketAlgorithm } from './bucket';
import { slidingLogAlgorithm } from './log';
import { quotaAlgorithm } from './quota';
import { billingFeatureOf, type Quota } from './quota/limit';
import { slidingCounterAlgorithm } from './sliding-counter';
import { concurrencyAlgorithm } from './slots';
import { fixedWindowAlgorithm } from './window';

/** Every kind of limit. The types below follow from this list. */
const ALGORITHMS = {
  tokenBucket: tokenBucketAlgorithm,
  quota: quotaAlgorithm,
  fixedWindow: fixedWindowAlgorithm,
  slidingCounter: slidingCounterAlgorithm,
  slidingLog: slidingLogAlgorithm,
  leakyBucket: leakyBucketAlgorithm,
  concurrency: concurrencyAlgorithm,
};

type Algorithms = typeof ALGORITHMS;
type Kind = keyof Algorithms;

/**
 * What `tokenBucket`, `quota` and the like return. It is plain data, so that it can travel in a policy or a tenant's
 * record.
 */
export type Limit = { [K in Kind]: ReturnType<Algorithms[K]['parse']> & { readonly kind: K } }[Kind];
export type State = ReturnType<Algorithms[Kind]['empty']>;

export function algorithmOf({ kind }: Pick<Limit, 'kind'>): Algorithm<Limit, State> {
  return ALGORITHMS[kind] as Algorithm<Limit, State>;
}

/** Validates a limit that comes as plain data, such as from a file or a tenant's record. */
export function parseLimit(data: { readonly kind?: unknown }): Limit {
  const kind = oneOf('A limit\'s "kind"', data.kind, Object.keys(ALGORITHMS) as Kind[]);
  return algorithmOf({ kind }).parse(data as Limit);
}

/** The highest cost that this limit can ever admit. */
export function capacityOf(limit: Limit): number {
  return algorithmOf(limit).size(limit);
}

export function keepsLedger<L extends Pick<Limit, 'kind'>>(limit: L): limit is L & Pick<Quota, 'kind'> {
  return algorithmOf(limit).keepsLedger === true;
}

export function holdsUntilRelease(limit: Pick<Limit, 'kind'>): boolean {
  return algorithmOf(limit).holdsUntilRelease === true;
}

export function delays(limit: Pick<Limit, 'kind'>): boolean {
  return algorithmOf(limit)?.longestDelayMs !== undefined;
}

export function longestDelayMs(limit: Limit): number {
  return algorithmOf(limit).longestDelayMs?.(limit) ?? 0;
}

/** Slots are freed instead. A turn in a queue, given back, would go to two requests. */
export function canBeSettled(limit: Limit): boolean {
  return !holdsUntilRelease(limit) && !delays(limit);
}

/** Names what the limit has that not every store keeps. */
export function billingFeature(limit: Limit): string | undefined {
  return keepsLedger(limit) ? billingFeatureOf(limit as Quota) : undefined;
}

export function isPrepaid(limit: Limit): boolean {
  return algorithmOf(limit).isPrepaid?.(limit) === true;
}

export function isLeased(limit: Limit): boolean {
  return 'leased' in limit && limit.leased === true;
}

/** What is wrong, if only some of the limits that one write charges are leased. */
export function leaseConflict(limits: readonly (readonly [string, Limit])[]): string | undefined {
  const leased = limits.find(([, limit]) => isLeased(limit));
  const exact = leased && limits.find(([, limit]) => !isLeased(limit));
  return (
    exact &&
    `Limit ${quote(leased[0])} is leased, but ${quote(exact[0])} counts the same subject and would still write on every request. Lease both, or neither.`
  );
}
