import type { Debit, Refund } from '../algorithm';
import { windowAt, windowSpecOf } from '../window';
import { countable, isClosed, type LedgerRow, LONGEST_PERIOD_MS, liveEntries, liveEntry, RETENTION_MS } from './ledger';
import type { Quota } from './limit';
import { draw, reversal, statementOf, total, withCreditsSpent, withDrawn } from './sources';
import { ofAllowance, openingOf, openPeriod, type QuotaState, type Row, withRow } from './state';

/** Whether a charge is for the row that is open now, as all but late ones are. */
export function isOfOpenRow(state: QuotaState, { now, chargedAt = now }: Debit): boolean {
  return chargedAt >= now || chargedAt >= Math.max(openPeriod(state, now).start, state.convertedAt ?? 0);
}

/** The key of a refund's row, if no conversion has come since the charge and the row has not closed. */
export function plainRefundKey({ spec, convertedAt = 0 }: QuotaState, { chargedAt, now }: Refund): number | undefined {
  const { start, end } = windowAt(spec, chargedAt);
  return convertedAt <= chargedAt && !isClosed(end, now) ? start : undefined;
}

/** Whether the row that holds `chargedAt` has closed. */
export function isTooLate(state: QuotaState, asked: Refund): boolean {
  const { chargedAt, now } = asked;
  if (plainRefundKey(state, asked) !== undefined) return false;
  // A row from before a conversion that has left for the archive is closed, whatever today's calendar says.
  const assumedEnd = chargedAt < (state.convertedAt ?? 0) ? chargedAt : windowAt(state.spec, chargedAt).end;
  return isClosed(entryAt(state, chargedAt)?.until ?? assumedEnd, now);
}

export function take(limit: Quota, state: QuotaState, charge: Debit): QuotaState {
  const { cost, now, chargedAt = now, plan = '' } = charge;
  const { start } = openPeriod(state, now);
  const isOpen = isOfOpenRow(state, charge);
  const entry = isOpen ? undefined : entryAt(state, chargedAt);
  // A late charge is paid for by what its own period had left.
  const { left } =
    isOpen || chargedAt >= start
      ? statementOf(limit, state, start, now)
      : statementOf(limit, state, entry?.key ?? windowAt(state.spec, chargedAt).start, chargedAt);
  const drawn = draw(limit, left, cost);
  const lastCharge = { plan, allowance: limit.limit };
  const notes = limit.leased ? { lastCharge, leased: true } : { lastCharge };
  const add = (row: Row): Row => Object.assign(withDrawn(row, drawn, 1), notes);
  const isOwn = (limit.changedAt ?? 0) > (state.changedAt ?? 0) && windowSpecOf(limit) === state.spec;
  const paid = withCreditsSpent(state, drawn.credits);
  const dated = isOwn ? { ...paid, changedAt: limit.changedAt } : paid;
  const turned = start === state.latest ? dated : { ...withoutExpired(dated, start), latest: start };
  if (isOpen) return withRow(turned, start, add);

  const refund = { cost, now, chargedAt };
  if (entry && !isClosed(entry.until, now)) return amend(turned, entry, add(entry.row));
  const key = entry ? undefined : plainRefundKey(state, refund);
  if (key !== undefined) return withRow(turned, key, add);
  const waived = entry === undefined && chargedAt >= start ? 0 : drawn.allowance;
  return withRow(turned, start, (row) => ({ ...add(row), waived: (row.waived ?? 0) + waived }));
}

export function refund(state: QuotaState, asked: Refund): QuotaState {
  const key = plainRefundKey(state, asked);
  const plain = state.rows.get(key ?? 0) ?? {};
  if (key !== undefined && (plain.used ?? 0) - (plain.waived ?? 0) >= asked.cost) {
    const back = reversal(plain, asked.cost);
    return withRow(withCreditsSpent(state, -back.credits), key, (row) => withDrawn(row, back, -1));
  }
  if (isTooLate(state, asked)) return state;
  const { chargedAt, now } = asked;
  const charged = entryAt(state, chargedAt);
  // Clocks differ, so a charge made near a conversion may lie on either side of it.
  const isBeside = ({ row, from }: LedgerRow): boolean =>
    row.frame?.until !== undefined || (from === state.convertedAt && chargedAt >= now);
  const beside = liveEntries(state)
    .filter((entry) => entry.key !== charged?.key && isBeside(entry) && !isClosed(entry.until, now))
    .sort((a, b) => b.from - a.from);
  let [next, owed] = [state, asked.cost];
  for (const entry of charged ? [charged, ...beside] : beside) {
    const back = reversal(entry.row, owed);
    if (total(back) === 0) continue;
    const row = withDrawn(entry.row, back, -1);
    const waived = Math.min(ofAllowance(row), row.waived ?? 0);
    next = amend(withCreditsSpent(next, -back.credits), entry, { ...row, waived });
    owed -= total(back);
  }
  return next;
}

/** Makes the limit whole, under the stored calendar and under its own, and lowers no row. Credits and overage stay spent. */
export function reset(limit: Quota, state: QuotaState, now: number): QuotaState {
  const { start } = openPeriod(state, now);
  const earliest = Math.min(start, windowAt(windowSpecOf(limit), now).start);
  const end = Math.max(start, state.convertedAt ?? 0);
  const before = state.forgiven && state.forgiven.end >= earliest ? state.forgiven.start : earliest;
  const whole = {
    ...state,
    // A record that was deleted, or dated by a wrong clock, would otherwise hold the calendar for good.
    changedAt: Math.min(state.changedAt ?? 0, limit.changedAt ?? 0) || undefined,
    opening: { ...openingOf(state, start), carried: 0 },
    holdovers: state.holdovers?.map((held) => ({ ...held, counted: 0 })),
    forgiven: earliest < end ? { start: Math.min(before, earliest), end } : state.forgiven,
  };
  return state.rows.get(start)?.used ? withRow(whole, start, (row) => ({ ...row, waived: ofAllowance(row) })) : whole;
}

function entryAt(state: QuotaState, instant: number): LedgerRow | undefined {
  return liveEntries(state).find(({ from, until }) => from <= instant && instant < until);
}

/** Replaces a row. If the open period has carried it over or holds it over, that follows. */
function amend(state: QuotaState, entry: LedgerRow, row: Row): QuotaState {
  const more = countable(state, liveEntry(state, entry.key, row)) - countable(state, entry);
  const moreOverage = (row.overage ?? 0) - (entry.row.overage ?? 0);
  const holdovers = state.holdovers?.map((held) =>
    held.from === entry.from
      ? { ...held, counted: Math.max(0, held.counted + more), overage: Math.max(0, held.overage + moreOverage) }
      : held,
  );
  const next = { ...withRow(state, entry.key, () => row), holdovers };
  const { opening } = state;
  if (opening?.key !== state.latest || entry.key === opening.key || entry.from < opening.key) return next;
  const overage = Math.max(0, (opening.overage ?? 0) + moreOverage) || undefined;
  return { ...next, opening: { ...opening, carried: Math.max(0, opening.carried + more), overage } };
}

/** Goes by the period before as well, so that one clock far ahead forgets nothing. */
function withoutExpired(state: QuotaState, start: number): QuotaState {
  if (start <= state.latest) return state;
  const oldest = state.latest - LONGEST_PERIOD_MS - RETENTION_MS;
  return { ...state, rows: new Map([...state.rows].filter(([key]) => key >= oldest)) };
}
