import { assess, NOTHING_STORED, overdraws, type Snapshot } from '../../core/algorithms/transition';
import { KeyBusyError } from '../stores/store';
import type { Counters } from './counters';
import { consuming, type DecisionContext, type KeyResult, type LimitStatus, statusesOf } from './decision';
import { type EarlyWrite, type EarlyWrites, writeEarly } from './early-writes';
import type { Lease } from './leases';
import { type KeyCharge, neverFits } from './request';

/** What became of a request's keys. With an `error`, the store failed after the keys in `charged` had taken the cost. */
export interface Charging {
  readonly charged: readonly KeyResult[];
  readonly refusals: readonly KeyResult[];
  readonly error?: unknown;
}

type Progress = { charged: KeyResult[]; refusals: KeyResult[]; error?: unknown };

/**
 * Charges the keys one after the other, and stops at the first that refuses. Where memory shows room in all, the later
 * ones are sent beside the first. `started` are writes that are under way already. Never rejects.
 */
export async function chargeInOrder(
  counters: Counters,
  charges: readonly KeyCharge[],
  context: DecisionContext,
  started?: EarlyWrites,
): Promise<Charging> {
  for (const charge of charges) counters.leases.of(charge)?.noteDemand(charge.cost, context.now);
  const charging: Progress = { charged: [], refusals: [] };
  let early = started;
  try {
    const { refusals, toRead } = consult(
      counters,
      started ? charges.filter((own) => !started.has(own)) : charges,
      context.now,
    );
    if (toRead.length > 0) refusals.push(...(await readAll(counters, toRead, context)));
    charging.refusals = refusals;
    if (charges.length > 1 && refusals.length + toRead.length === 0)
      early ??= writeEarly(counters, charges.slice(1), charges, context);
    // What was lately refused goes first. Otherwise each race lost there would cost the others a write and a refund.
    for (const charge of toRead.length > 0 ? new Set([...toRead, ...charges]) : charges) {
      if (refusals.length > 0) break;
      const result =
        (early?.has(charge) && (await resultOf(counters, early, charge, context))) ||
        (await consume(counters, charge, context, toRead.includes(charge)));
      (result.applied ? charging.charged : refusals).push(result);
    }
  } catch (error) {
    charging.error = error;
  }
  if (early?.size) await collect(counters, early, context, charging);
  return charging;
}

/** Waits for the early writes that nobody has asked about, and adds what became of them. */
export async function collect(
  counters: Counters,
  early: EarlyWrites,
  context: DecisionContext,
  charging: Progress = { charged: [], refusals: [] },
): Promise<Charging> {
  for (const charge of [...early.keys()]) {
    try {
      const result = await resultOf(counters, early, charge, context);
      if (result) (result.applied ? charging.charged : charging.refusals).push(result);
    } catch (error) {
      charging.error ??= error;
    }
  }
  return charging;
}

/** Nothing if the write changed nothing, and the key has not refused it either. */
async function resultOf(
  counters: Counters,
  early: EarlyWrites,
  charge: KeyCharge,
  context: DecisionContext,
): Promise<KeyResult | undefined> {
  const { result, error } = (await early.get(charge)) as EarlyWrite;
  early.delete(charge);
  if (error !== undefined) return backOffIfBusy(counters, error, charge, context);
  const advice = result ?? counters.cache.advise(charge, context.now);
  return typeof advice === 'string' ? undefined : advice;
}

/** The refusals that the cache and reads can show. Nothing is written. */
export async function lookAhead(
  counters: Counters,
  charges: readonly KeyCharge[],
  context: DecisionContext,
): Promise<KeyResult[]> {
  const { refusals, toRead } = consult(counters, charges, context.now);
  return [...refusals, ...(await readAll(counters, toRead, context))];
}

/** Returns the limits that the cache already shows as exceeded. If there are none, the keys to read before writing. */
function consult(
  counters: Counters,
  charges: readonly KeyCharge[],
  now: number,
): { refusals: KeyResult[]; toRead: KeyCharge[] } {
  const refusals: KeyResult[] = [];
  const toRead: KeyCharge[] = [];
  for (const charge of charges) {
    const advice = advise(counters, charge, now);
    if (advice === 'read') toRead.push(charge);
    else if (advice !== 'write') refusals.push(advice);
  }
  return { refusals, toRead: refusals.length > 0 ? [] : toRead };
}

function advise(counters: Counters, charge: KeyCharge, now: number): KeyResult | 'read' | 'write' {
  if (neverFits(charge) || charge.cost === 0) return 'read';
  const lease = counters.leases.of(charge);
  if (lease === undefined) return counters.cache.advise(charge, now);
  if (lease.held(now) >= charge.cost || lease.renewal) return 'write';
  if (lease.pausedMs(now) > 0) return unwritten(counters, charge, false, lease.pausedMs(now));
  const advice = counters.cache.advise(charge, now);
  return advice === 'write' && lease.wasLatelyShort(now) ? 'read' : advice;
}

/** The refusals that cheap reads show. */
async function readAll(
  counters: Counters,
  charges: readonly KeyCharge[],
  context: DecisionContext,
): Promise<KeyResult[]> {
  const refusals: KeyResult[] = [];
  for (const charge of charges) {
    try {
      const snapshot = await counters.read(charge, context, false);
      const refused =
        charge.cost > 0 && (neverFits(charge) || !assess(consuming(charge, context.now), snapshot).writes);
      counters.cache.remember(charge, snapshot, context.now, refused);
      if (!refused) continue;
      const lease = neverFits(charge) ? undefined : counters.leases.of(charge);
      lease?.pause(context.now);
      refusals.push({ charge, snapshot, applied: false, backOffMs: lease?.pausedMs(context.now) });
    } catch (error) {
      refusals.push(backOffIfBusy(counters, error, charge, context));
    }
  }
  return refusals;
}

async function consume(
  counters: Counters,
  charge: KeyCharge,
  context: DecisionContext,
  wasRead: boolean,
): Promise<KeyResult> {
  if (charge.cost === 0) return unwritten(counters, charge, true);
  const lease = counters.leases.of(charge);
  try {
    if (lease) return await chargeLeased(counters, lease, charge, context);
    const change = consuming(charge, context.now);
    const readShowedRoom = wasRead && assess(change, cached(counters, charge)).applied;
    const { applied, snapshot } = await counters.update(charge, change, context);
    counters.cache.remember(charge, snapshot, context.now, !applied);
    // Another instance took the room. In a flood, most writes would end like this one.
    return readShowedRoom && !applied ? counters.cache.backOff(charge, context.now) : { charge, snapshot, applied };
  } catch (error) {
    return backOffIfBusy(counters, error, charge, context);
  }
}

async function chargeLeased(
  counters: Counters,
  lease: Lease,
  charge: KeyCharge,
  context: DecisionContext,
): Promise<KeyResult> {
  const { now, deadline } = context;
  while (lease.renewal && lease.held(now) < charge.cost) await deadline.run(() => Promise.allSettled([lease.renewal]));
  if (lease.held(now) < charge.cost && lease.pausedMs(now) === 0) {
    lease.renewal = renew(counters, lease, charge, context);
    try {
      await lease.renewal;
    } finally {
      lease.renewal = undefined;
    }
  }
  if (lease.spend(charge.cost, now)) return unwritten(counters, charge, true);
  return unwritten(counters, charge, false, Math.max(1, lease.pausedMs(now)));
}

/** Takes what the lease wants or, failing that, what is left. The store is charged before any of it is spent. */
async function renew(counters: Counters, lease: Lease, charge: KeyCharge, context: DecisionContext): Promise<void> {
  const { now } = context;
  const seen = (): LimitStatus[] => statusesOf(unwritten(counters, charge, true), now);
  const wanted = lease.wanted(charge.cost, seen(), now);
  const bounds = charge.counters.map(({ limit }) => !overdraws(charge, limit));
  for (let attempt = lease.wasLatelyShort(now) ? 1 : 2; attempt > 0; attempt--) {
    // A refused change may still convert the settings, so at least the request's own need is asked for.
    const left = seen().map(({ remaining }, i) => (bounds[i] ? remaining : Infinity));
    const cost = Math.max(charge.cost - lease.held(now), Math.min(wanted, ...left));
    const { applied, snapshot } = await counters.update(charge, { ...consuming(charge, now), cost }, context);
    counters.cache.remember(charge, snapshot, now, !applied);
    if (!applied) continue;
    lease.add(cost, seen(), now);
    if (cost === wanted) return;
    break;
  }
  lease.pause(now);
}

function cached({ cache }: Counters, charge: KeyCharge): Snapshot {
  return cache.known(charge) ?? NOTHING_STORED;
}

function unwritten(counters: Counters, charge: KeyCharge, applied: boolean, backOffMs?: number): KeyResult {
  return { charge, snapshot: cached(counters, charge), applied, backOffMs };
}

function backOffIfBusy({ cache }: Counters, error: unknown, charge: KeyCharge, { now }: DecisionContext): KeyResult {
  if (error instanceof KeyBusyError) return cache.backOff(charge, now);
  throw error;
}
