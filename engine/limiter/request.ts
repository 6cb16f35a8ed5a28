import {
  algorithmOf,
  billingFeature,
  canBeSettled,
  capacityOf,
  holdsUntilRelease,
  isLeased,
  keepsLedger,
  type Limit,
  leaseConflict,
} from '../../core/algorithms';
import { MAX_LIMITS_PER_KEY, validCost } from '../../core/algorithms/options';
import { type Counter, overdraws } from '../../core/algorithms/transition';
import { amountFor, type Units, unitsOf, validUnits } from '../../core/algorithms/units';
import { quote } from '../../core/validate';
import { sha256 } from '../digest';
import { type Address, addressId, type Store } from '../stores/store';

export interface LimitRequest {
  /** The whole subject. The same key and limit name share a counter. */
  readonly key: string;
  /** A whole number of tokens. @default 1 */
  readonly cost?: number;
  /** Amounts for the limits that have a `unit`. A limit whose unit is not named here does not apply. */
  readonly units?: Units;
  /** By name. At most six may apply. All are charged or none. */
  readonly limits: Readonly<Record<string, Limit>>;
  /** @internal Named in the rows of quotas. */
  readonly plan?: string;
  /** @internal Named in reports of usage that is not stored. */
  readonly tenantId?: string;
}

export interface RefundRequest extends LimitRequest {
  /** The `at` of the decision that charged the cost, which says what window or period is meant. @default - now */
  readonly at?: number;
}

/** The part of a request that one atomic write covers. */
export interface KeyCharge {
  readonly id: string;
  readonly address: Address;
  readonly counters: readonly Counter[];
  /** The highest of its counters' amounts. A counter with another has it as its own `cost`. */
  readonly cost: number;
  readonly leased: boolean;
  /** Whether the request is served whatever these limits say. */
  readonly shadow: boolean;
  /** Set if these limits are in shadow mode, and so have no say in the verdict. */
  readonly observed: boolean;
  readonly plan?: string;
  readonly tenantId?: string;
  /** Set where the charge has a concurrency limit, and slots are taken or freed. */
  readonly holder?: string;
}

const MAX_KEYS_PER_DECISION = 32;
const MODES = ['enforced', 'observed', 'shadow'] as const;

/** How to turn requests into charges. */
export interface Reading {
  readonly store: Pick<Store, 'keepsBilling'>;
  /** Whether the request is served whatever its limits say. */
  readonly shadow?: boolean;
  /** For a change that cannot be refused: each limit's amount, in place of the request's. */
  readonly amountOf?: (limit: Limit) => number;
}

/** Checks the requests, and parts each one's enforced limits from its shadow ones. */
export function keyChargesOf(requests: readonly LimitRequest[], reading: Reading): KeyCharge[] {
  if (requests.length === 0 || requests.length > MAX_KEYS_PER_DECISION) {
    throw new RangeError(`A decision covers ${requests.length} keys. Pass from 1 to ${MAX_KEYS_PER_DECISION}.`);
  }
  const charges: KeyCharge[] = [];
  for (const request of requests) {
    const { key, plan, tenantId } = request;
    if (typeof key !== 'string' || key === '') {
      throw new TypeError(`"key" is ${quote(key)}. Pass a string that names the subject, such as a tenant's id.`);
    }
    const all = countersDue(request, reading);
    for (const mode of MODES) {
      const counters = inMode(all, mode);
      if (counters.length === 0) continue;
      const address = { key, shadow: mode === 'shadow' };
      const id = addressId(address);
      const observed = mode !== 'enforced';
      const shadow = observed || reading.shadow === true;
      const leased = allLeased(counters);
      for (let from = 0; from < counters.length; from += MAX_LIMITS_PER_KEY) {
        const part = counters.length > MAX_LIMITS_PER_KEY ? counters.slice(from, from + MAX_LIMITS_PER_KEY) : counters;
        const cost = highestOf(part);
        const charge = { id, address, counters: against(part, cost), cost, leased, shadow, observed, plan, tenantId };
        // A lease holds tokens of one kind.
        if (leased) charges.push(...byUnit(charge));
        else charges.push(charge);
      }
    }
  }
  return charges;
}

/** A counter with its amount spelt out. */
type Due = Counter & { readonly cost: number };

const NONE: readonly Due[] = [];

// These run for every request, so they spread nothing and make few lists.
function inMode(all: readonly Due[], mode: (typeof MODES)[number]): readonly Due[] {
  let count = 0;
  for (const { limit } of all) if (modeOf(limit) === mode) count++;
  return count === all.length ? all : count === 0 ? NONE : all.filter(({ limit }) => modeOf(limit) === mode);
}

function highestOf(counters: readonly Due[]): number {
  let highest = -Infinity;
  for (const { cost } of counters) if (cost > highest) highest = cost;
  return highest;
}

/** The counters as a charge of `highest` holds them. */
function against(counters: readonly Due[], highest: number): Counter[] {
  return counters.map(({ reserved, id, name, limit, cost }) => ({
    reserved,
    id,
    name,
    limit,
    cost: cost === highest ? undefined : cost,
  }));
}

function modeOf({ shadow, keepsCounter }: Limit): (typeof MODES)[number] {
  return !shadow ? 'enforced' : keepsCounter ? 'observed' : 'shadow';
}

/** The request's counters, each with its amount. Those charged nothing are left out, unless that is all of them. */
function countersDue(request: LimitRequest, { store, amountOf }: Reading): Due[] {
  const cost = validCost('"cost"', request.cost ?? 1);
  const all = countersOf(request.limits);
  const units =
    request.units === undefined
      ? undefined
      : validUnits('"units"', request.units, unitsOf(Object.values(request.limits)));
  const counters = all.map(({ id, name, limit }): Due => {
    requireKept(store, name, limit);
    const asked = amountFor(limit, { cost, units }) ?? 0;
    return { reserved: amountOf && asked, id, name, limit, cost: amountOf?.(limit) ?? asked };
  });
  const due = counters.some(isIdle) ? counters.filter((counter) => !isIdle(counter)) : counters;
  if (due.length > MAX_LIMITS_PER_KEY && !amountOf) throw wrongCount(due.length);
  return due.length > 0 ? due : counters;
}

function isIdle({ cost }: Due): boolean {
  return cost === 0;
}

/** Throws if the limit has something that the store would ignore. */
export function requireKept(store: Reading['store'], name: string, limit: Limit): void {
  const feature = store.keepsBilling ? undefined : billingFeature(limit);
  if (feature === undefined) return;
  throw new RangeError(
    `Limit ${quote(name)} has ${feature}, which this store does not keep. Remove that, or count in one DynamoDB table.`,
  );
}

/** The charge with these counters, and their amounts changed by `scale`. */
export function recounted(
  charge: KeyCharge,
  counters: readonly Counter[],
  scale: (amount: number) => number = (amount) => amount,
): KeyCharge {
  const due = counters.map((counter) => ({ ...counter, cost: scale(counter.cost ?? charge.cost) }));
  const cost = highestOf(due);
  return { ...charge, cost, counters: against(due, cost) };
}

/** The charge that gives this one back. */
export function reversed(charge: KeyCharge): KeyCharge {
  return recounted(charge, charge.counters, (amount) => -amount);
}

/** A charge for each unit, so that all counters of one have the same amount. */
export function byUnit(charge: KeyCharge): KeyCharge[] {
  return [...new Set(charge.counters.map(({ limit }) => limit.unit))].map((unit) =>
    recounted(
      charge,
      charge.counters.filter(({ limit }) => limit.unit === unit),
    ),
  );
}

function wrongCount(count: number): RangeError {
  return new RangeError(
    `"limits" has ${count} entries. Pass from 1 to ${MAX_LIMITS_PER_KEY} for a key, and use consumeAll with a second key for more.`,
  );
}

function allLeased(counters: readonly Counter[]): boolean {
  if (!counters.some(({ limit }) => isLeased(limit))) return false;
  const conflict = leaseConflict(counters.map(({ name, limit }) => [name, limit]));
  if (conflict !== undefined) throw new RangeError(conflict);
  return true;
}

/** Tells apart the sets of limits that are used with one key. */
export function countersId({ counters }: KeyCharge): string {
  return counters.map((counter) => counter.id).join();
}

export function neverFits(charge: KeyCharge): boolean {
  return charge.counters.some(({ limit, cost = charge.cost }) => cost > capacityOf(limit) && !overdraws(charge, limit));
}

/** Whether somebody may be billed from the limit. Nobody is by address. */
export function isBilled(limit: Limit): boolean {
  return keepsLedger(limit) && limit.by !== 'ip';
}

/** The charge with its billed quotas alone, or with all but those. Nothing if there are none. */
export function partOf(charge: KeyCharge, part: 'billed' | 'unbilled'): KeyCharge | undefined {
  const counters = charge.counters.filter(({ limit }) => isBilled(limit) === (part === 'billed'));
  return counters.length > 0 ? recounted(charge, counters) : undefined;
}

/** Whether it only takes tokens, which a refund gives back. A refusal by a limit with a block would start that. */
export function isPlain({ leased, counters }: KeyCharge): boolean {
  return !leased && counters.every(({ limit }) => canBeSettled(limit) && limit.blockMs === undefined);
}

export function holdsSlots({ counters }: KeyCharge): boolean {
  return counters.some(({ limit }) => holdsUntilRelease(limit));
}

/** The charge with its concurrency limits alone. */
export function slotsIn(charge: KeyCharge): KeyCharge {
  return recounted(
    charge,
    charge.counters.filter(({ limit }) => holdsUntilRelease(limit)),
  );
}

export function countersOf(limits: LimitRequest['limits']): Counter[] {
  if (Array.isArray(limits)) throw new TypeError('"limits" is a list. Pass the request, with its limits by name.');
  const names = Object.keys(limits ?? {});
  if (names.length === 0) throw wrongCount(0);
  return names.map((name) => {
    const limit = limits[name] as Limit;
    const last = lastCounters.get(limit);
    return last?.name === name ? last : newCounter(name, limit);
  });
}

/** A limit is nearly always used under one name. */
const lastCounters = new WeakMap<Limit, Counter>();

function newCounter(name: string, limit: Limit): Counter {
  const algorithm = limit && algorithmOf(limit);
  if (!algorithm) {
    throw new TypeError(`${quote(name)} in "limits" is no limit. Write limits: { burst: tokenBucket({ ... }) }.`);
  }
  // The id is repeated in every attribute's name, and writes are billed by size.
  const label = /^[\w-]{1,12}$/.test(name) ? name : `~${sha256(name).slice(0, 11)}`;
  const counter = { id: `${label}.${algorithm.family}`, name, limit };
  lastCounters.set(limit, counter);
  return counter;
}
