const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'];
const EARLIEST = Date.UTC(2000, 0);
const LATEST = Date.UTC(2100, 0);

const EPOCH = /^\d+([.,]\d+)?$/;
/** The usual spelling, which `Date` reads several times sooner than the patterns below. */
const ISO_IN_UTC = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{3})?Z$/;
const CLOCK = String.raw`(?:[T:]|,? +)(?<hour>\d\d?):(?<minute>\d\d):(?<second>\d\d)(?:[.,](?<fraction>\d+))? ?(?<half>[AP]M)? ?(?:Z|UTC|GMT)?(?:(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)?)?`;
/** Only spellings that leave no doubt about which is the day. */
const SPELLINGS = [
  String.raw`(?:[a-z]{3}, )?(?<day>\d\d?)[/ -](?<month>[a-z]{3})[a-z]*[/ -](?<year>\d{4})`,
  String.raw`(?<year>\d{4})[/.-](?<month>\d\d?)[/.-](?<day>\d\d?)`,
  String.raw`(?<day>\d\d?)\.(?<month>\d\d?)\.(?<year>\d{4})`,
  String.raw`(?<month>[a-z]{3})[a-z]* (?<day>\d\d?),? (?<year>\d{4})`,
].map((date) => new RegExp(`^\\[?${date}${CLOCK}\\]?$`, 'i'));

/** Milliseconds since the epoch, for an epoch number, a CLF time or an ISO one. A time without a zone is UTC. */
export function parseLogTime(text: string): number | undefined {
  if (EPOCH.test(text)) return fromEpoch(Number(text.replace(',', '.')));
  return ISO_IN_UTC.test(text) ? fromIso(text) : fromCalendar(text);
}

/** Says why a time could not be read. */
export function timeProblem(text: string): string {
  // In a row whose columns have slipped, the value could be a credential.
  const shown = /[\w-]{20}/.test(text) || text.length > 60 ? '' : ` ${JSON.stringify(text)}`;
  const cause = /^\d+[.,]\d+E\+\d+$/i.test(text)
    ? 'was rounded by a spreadsheet'
    : /^\d\d?[/-]\d\d?[/-]\d/.test(text)
      ? 'could have the day or the month first'
      : 'is not a date with hours, minutes and seconds';
  return `the time${shown} ${cause}. Write it like 2026-12-01T09:30:00Z, like 01/Dec/2026:09:30:00 +0000, or as Unix time`;
}

/** Seconds, milliseconds, microseconds or nanoseconds: only one of them falls in this century. */
function fromEpoch(value: number): number | undefined {
  const perMs = [0.001, 1, 1000, 1e6].find((units) => isPlausible(value / units));
  return perMs && Math.round(value / perMs);
}

function fromIso(text: string): number | undefined {
  const date = new Date(text);
  // `Date` reads 30 February as a day in March.
  return date.getUTCDate() === Number(text.slice(8, 10)) && isPlausible(date.getTime()) ? date.getTime() : undefined;
}

function fromCalendar(text: string): number | undefined {
  let parts: Record<string, string | undefined> | undefined;
  for (const spelling of SPELLINGS) parts ??= spelling.exec(text)?.groups;
  if (!parts) return undefined;
  const { month = '', fraction = '', half, sign, hours = 0, minutes = 0 } = parts;
  const monthIndex = Number.isNaN(Number(month)) ? MONTHS.indexOf(month.toLowerCase()) : Number(month) - 1;
  const hour = half ? (Number(parts.hour) % 12) + (/p/i.test(half) ? 12 : 0) : Number(parts.hour);
  const [day, minute, second] = [Number(parts.day), Number(parts.minute), Number(parts.second)];
  const date = new Date(Date.UTC(Number(parts.year), monthIndex, day, hour, minute, second));
  if (date.getUTCMonth() !== monthIndex || date.getUTCDate() !== day || minute > 59 || second > 59) return undefined;
  const offsetMs = (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
  const time = date.getTime() + Number(fraction.padEnd(3, '0').slice(0, 3)) - offsetMs;
  return isPlausible(time) ? time : undefined;
}

function isPlausible(ms: number): boolean {
  return ms >= EARLIEST && ms < LATEST;
}
