import type { Units } from '../../core/algorithms/units';
import { COST, totalsOf } from '../../core/http/used-header';
import { quote } from '../../core/validate';
import type { Account } from '../../engine/enforcer/account';
import type { Setup } from './setup';

type Books = Pick<Account, 'units' | 'settle'>;

interface Reservation {
  /** The units that may be settled. */
  readonly units: readonly string[];
  readonly takesCost: boolean;
  /** Absent if the request was left alone. */
  readonly account?: Books;
  readonly settled: Map<string, number>;
}

const reservations = new WeakMap<object, Map<unknown, Reservation>>();

/** Lets `settleCost` find the account. `owner` keeps a reused request object from settling an earlier account again. */
export function reserve(request: object, owner: unknown, { units, takesCost }: Setup, account?: Books): void {
  const reservation = { units: [...units, ...(account?.units ?? [])], takesCost, account, settled: new Map() };
  reservations.set(request, (reservations.get(request) ?? new Map()).set(owner, reservation));
}

/**
 * Replaces what was reserved for a request with its true cost, or its true amounts by unit: the rest is given back, and
 * an excess is charged even into debt. The cost and each unit can be settled once. It reaches every middleware on the
 * request that has a `cost` or `units` or is connected, and they wait for it. Bad input throws, and changes nothing.
 *
 * Behind the proxy it sets a header, so it counts only if the handler then returns, and has not begun its answer.
 * Slots, a leaky bucket's turns and `requestLimits` without a unit are never settled.
 */
export function settleCost(request: object, actual: number | Units): Promise<void> {
  const all = [...(reservations.get(request)?.values() ?? [])];
  const known = all.length > 0 ? [...new Set(all.flatMap(({ units }) => units))] : undefined;
  const totals = totalsOf(actual, { units: known, takesCost: all.some(({ takesCost }) => takesCost) });
  if (all.length === 0) {
    throw new Error(
      'Nothing is reserved for this request by a middleware. Wrap the handler in one, such as withRateLimit(), that is connected or has a "cost" or "units", and pass the object it saw.',
    );
  }
  for (const [unit, amount] of totals) {
    const earlier = all.find(({ settled }) => settled.has(unit))?.settled.get(unit);
    if (earlier === undefined) continue;
    throw new Error(
      `${unit === COST ? 'The cost' : `The unit ${quote(unit)}`} of this request is already settled at ${earlier}, so ${amount} is not charged. Add the amounts up, and settle once.`,
    );
  }
  for (const { settled } of all) for (const [unit, amount] of totals) settled.set(unit, amount);
  return Promise.all(all.map(({ account }) => account?.settle(totals))).then(() => undefined);
}
