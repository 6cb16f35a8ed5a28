import { DAY_MS, HOUR_MS, LARGEST_OFFSET_MS, periodAt, type Span, startOfDate } from '../../core/algorithms/calendar';
import { isClosed, type LedgerRow } from '../../core/algorithms/quota/ledger';
import type { WindowSpec } from '../../core/algorithms/window';
import { quote } from '../../core/validate';
import { mapConcurrently } from './concurrently';
import { type AdminContext, storeCall } from './context';
import { tenantOfKey } from './keys';
import { findQuotas, knownQuotas } from './quota-counters';
import { calendarOf, labelOf } from './stored-limits';
import type { ExportOptions, UsageRow } from './types';

type Label = Pick<UsageRow, 'date' | 'period' | 'timeZone' | 'start' | 'end' | 'closed'>;

/** Added to a local midnight, this gives the same date in UTC for the zones from -10:00 to +13:45. */
const EASTERN_OFFSET_MS = 13.75 * HOUR_MS;

export async function exportUsage(context: AdminContext, options: ExportOptions): Promise<UsageRow[]> {
  const dates = datesIn(options.period);
  const span = { start: dates.start - LARGEST_OFFSET_MS, end: dates.end + LARGEST_OFFSET_MS };
  const known = knownQuotas(context.plans);
  let done = 0;
  const onProgress = (count: number): void => {
    done = count;
    options.onProgress?.(done);
  };
  const { counters, plans } = await findQuotas(context, span, { ...options, onProgress });

  const rows = await mapConcurrently(counters, async (counter) => {
    const { subject, shadow, counterId } = counter;
    const quotas = known.filter((quota) => quota.id === counterId && subject.rule === undefined);
    const [planned, rival] = new Set(quotas.map(({ spec }) => spec));
    const all = await context.store.ledger({ ...counter, assumed: rival ? undefined : planned }, span, storeCall());
    const entries = all.filter(({ used }) => used > 0);
    onProgress(done + 1);
    if (entries.length === 0) return [];
    const tenantId = subject.tenantId ?? (await tenantOfKey(context, subject.keyId as string));
    const limitName = quotas[0]?.name ?? labelOf(counterId);
    const specs = [...entries.flatMap(({ spec }) => spec ?? []), ...quotas.map(({ spec }) => spec)];
    return entries
      .map(({ row: { lastCharge, leased = false, fromCredits = 0, overage = 0 }, ...entry }): UsageRow => {
        const plan = lastCharge ? lastCharge.plan || undefined : plans.get(tenantId);
        const upperBound = lastCharge ? leased : quotas.some((quota) => quota.leased);
        const facts = { used: entry.used, fromCredits, overage, upperBound, planInferred: lastCharge === undefined };
        return {
          ...subject,
          tenantId,
          plan,
          limitName,
          unit: quotas[0]?.unit,
          shadow,
          ...label(entry, specs, context.clock()),
          ...facts,
        };
      })
      .filter(({ date }) => date.startsWith(options.period));
  });
  const order = (row: UsageRow): string =>
    [row.tenantId, row.rule, row.limitName, row.by, row.userId, row.keyId, row.date, row.shadow, +row.start].join('\0');
  return rows.flat().sort((a, b) => (order(a) < order(b) ? -1 : 1));
}

/** `specs` are the calendars that the quota is known to have had. */
function label({ spec, from, until }: Omit<LedgerRow, 'row'>, specs: readonly WindowSpec[], now: number): Label {
  const start = new Date(from);
  if (spec !== undefined) {
    const calendar = calendarOf(spec);
    const date = dateAt(periodAt('day', calendar.timeZone, from).start, calendar.timeZone);
    return { date, ...calendar, start, end: new Date(until), closed: isClosed(until, now) };
  }
  // Format version 1 kept only the start of a row that had left its counter, or whose calendar had changed since.
  const timeZone = [...specs, 'day UTC' as const]
    .map((own) => calendarOf(own).timeZone)
    .find((zone) => periodAt('day', zone, from).start === from);
  return { date: dateAt(from, timeZone), timeZone, start, closed: isClosed(from, now) };
}

function dateAt(midnight: number, timeZone: string | undefined): string {
  const guess = Math.floor((midnight + EASTERN_OFFSET_MS) / DAY_MS) * DAY_MS;
  const dates = [guess, guess - DAY_MS, guess + DAY_MS];
  const date = timeZone === undefined ? guess : (dates.find((day) => startOfDate(timeZone, day) === midnight) ?? guess);
  return new Date(date).toISOString().slice(0, 10);
}

function datesIn(period: string): Span {
  const start = /^\d{4}-\d\d(-\d\d)?$/.test(period) ? Date.parse(period) : Number.NaN;
  if (Number.isNaN(start) || !new Date(start).toISOString().startsWith(period)) {
    throw new RangeError(`The period is ${quote(period)}. Use a month or a day, such as 2027-03 or 2027-03-14.`);
  }
  return periodAt(period.length === 7 ? 'month' : 'day', 'UTC', start);
}
