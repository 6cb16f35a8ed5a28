export const QUOTA_PERIODS = ['day', 'week', 'month'] as const;
export type Period = (typeof QUOTA_PERIODS)[number];

/** From `start`, included, to `end`, excluded, in milliseconds since the epoch. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;
/** Local midnight is at most this far from UTC's. */
export const LARGEST_OFFSET_MS = 15 * HOUR_MS;
const MAX_CACHED = 256;

const lastSpans = new Map<string, Span>();
const formats = new Map<string, Intl.DateTimeFormat>();

/** The calendar day, week (from Monday) or month that holds an instant. */
export function periodAt(period: Period, timeZone: string, instant: number): Span {
  const cacheKey = `${period} ${timeZone}`;
  const last = lastSpans.get(cacheKey);
  if (last !== undefined && last.start <= instant && instant < last.end) return last;

  const dates = datesOf(period, localDate(timeZone, instant));
  const span = { start: startOfDate(timeZone, dates.start), end: startOfDate(timeZone, dates.end) };
  return remember(lastSpans, cacheKey, span);
}

/** The first instant of a date, given as its midnight in UTC. A search, because some days have no local midnight. */
export function startOfDate(timeZone: string, date: number): number {
  if (timeZone === 'UTC') return date;
  let [before, within] = [(date - LARGEST_OFFSET_MS) / 1000, (date + LARGEST_OFFSET_MS) / 1000];
  while (within - before > 1) {
    const middle = Math.floor((before + within) / 2);
    if (localDate(timeZone, middle * 1000) < date) before = middle;
    else within = middle;
  }
  return within * 1000;
}

/** The period that holds a date. All three are given as midnights in UTC. */
export function datesOf(period: Period, date: number): Span {
  const day = new Date(date);
  if (period === 'day') return { start: date, end: date + DAY_MS };
  if (period === 'week') {
    const start = date - ((day.getUTCDay() + 6) % 7) * DAY_MS;
    return { start, end: start + 7 * DAY_MS };
  }
  const [year, month] = [day.getUTCFullYear(), day.getUTCMonth()];
  return { start: Date.UTC(year, month), end: Date.UTC(year, month + 1) };
}

/** The date on a wall calendar in the zone, as its midnight in UTC. */
function localDate(timeZone: string, instant: number): number {
  // Loading Intl's data would lengthen every cold start.
  if (timeZone === 'UTC') return Math.floor(instant / DAY_MS) * DAY_MS;
  const format = formats.get(timeZone) ?? remember(formats, timeZone, new Intl.DateTimeFormat('en-US', { timeZone }));
  const parts = format.formatToParts(instant);
  const part = (type: string): number => Number(parts.find((candidate) => candidate.type === type)?.value);
  return Date.UTC(part('year'), part('month') - 1, part('day'));
}

/** Keeps a cache of a few settings bounded. */
export function remember<T>(cache: Map<string, T>, key: string, value: T): T {
  if (cache.size >= MAX_CACHED) cache.clear();
  cache.set(key, value);
  return value;
}
