import { isFarAhead } from '../algorithm';
import type { Span } from '../calendar';
import { type WindowSpec, windowAt } from '../window';
import type { Quota } from './limit';

/** The time that a row covers. It is stored only once the row's key and the counter's calendar no longer tell it. */
export interface Frame {
  /** Absent where format version 1 did not keep it. */
  readonly spec?: WindowSpec;
  readonly from: number;
  /** Set if a change of calendar ended the row before its period did. */
  readonly until?: number;
}

/** One line of the ledger. */
export interface Row {
  /** What was admitted, less refunds. Absent where only the notes are here, and the amount is in the archive. */
  readonly used?: number;
  /** The part of `used` that credits paid for. */
  readonly fromCredits?: number;
  /** The part of `used` that was admitted as overage. */
  readonly overage?: number;
  /** The part of the rest that does not count against the limit. */
  readonly waived?: number;
  readonly frame?: Frame;
  /** Absent if only format version 1 has charged the row. */
  readonly lastCharge?: LastCharge;
  readonly leased?: boolean;
  /** What a later release noted, by its mark. It stays with the row. */
  readonly otherNotes?: Readonly<Record<string, string | number>>;
}

export interface LastCharge {
  /** Empty without a plan. */
  readonly plan: string;
  /** The limit without top-ups, which tells how much of them is spent. */
  readonly allowance: number;
}

/** By key. A row's key is the start of its period, unless it had to make way for a row of another calendar. */
export type Rows = ReadonlyMap<number, Row>;

/** What a period took over from the calendar before it. */
interface Opening {
  readonly key: number;
  /** Usage that counts against this period, and is exported in earlier rows. */
  readonly carried: number;
  /** Added to the limit, so that exactly the unspent top-ups are left. */
  readonly extra: number;
  /** The overage of those rows, which counts against this period's. */
  readonly overage?: number;
}

/** An ended row that still counts, because a new billing anchor cut its period short. */
export interface Holdover {
  /** Where the row began. */
  readonly from: number;
  /** When its period would have ended. */
  readonly until: number;
  readonly counted: number;
  readonly overage: number;
}

export interface QuotaState {
  readonly spec: WindowSpec;
  /** The start of the newest period charged. A slower clock adopts it, so a period never reopens. */
  readonly latest: number;
  readonly rows: Rows;
  /** Rows that the store keeps elsewhere, if it was asked for them. */
  readonly archived?: Rows;
  /** Where the newest row that a conversion began starts. */
  readonly convertedAt?: number;
  /** The time of the newest change to a tenant's record that asked for this calendar. */
  readonly changedAt?: number;
  /** Until then, only a newer record converts the counter. */
  readonly heldUntil?: number;
  readonly opening?: Opening;
  /** A reset has waived the rows that began in this span. They may be closed or archived, so they do not say it. */
  readonly forgiven?: Span;
  readonly holdovers?: readonly Holdover[];
  /** All credits ever spent, less refunds. Above what was granted, it is a debt. */
  readonly creditsSpent?: number;
}

export function isQuotaId(counterId: string): boolean {
  return counterId.endsWith('.q');
}

export function openPeriod({ spec, latest }: QuotaState, now: number): Span {
  return windowAt(spec, isFarAhead(latest, now) ? now : Math.max(now, latest));
}

export function openingOf({ opening }: QuotaState, key: number): Opening {
  return opening?.key === key ? opening : { key, carried: 0, extra: 0 };
}

/** What counts against the limit in the period that begins at `key`. */
export function countedIn(state: QuotaState, key: number): number {
  const row = state.rows.get(key) ?? {};
  return Math.max(0, ofAllowance(row) - (row.waived ?? 0)) + openingOf(state, key).carried;
}

/** The part of a row that is neither from credits nor overage. */
export function ofAllowance({ used = 0, fromCredits = 0, overage = 0 }: Row): number {
  return used - fromCredits - overage;
}

/** What holdovers add at `now` to the period that begins at `key`. Rows that began within it are in its opening. */
export function heldOver(
  { holdovers = [] }: QuotaState,
  key: number,
  now: number,
  part: 'counted' | 'overage',
): number {
  return holdovers.reduce((sum, held) => (now < held.until && held.from < key ? sum + held[part] : sum), 0);
}

export function toppedUpWithin({ topUps = [] }: Quota, { start, end }: Span): number {
  return topUps.reduce((sum, { at, amount }) => (start <= at && at < end ? sum + amount : sum), 0);
}

/** The limit and the top-ups that were made in the present period. */
export function allowanceAt(limit: Quota, spec: WindowSpec, now: number): number {
  return limit.limit + (limit.topUps ? toppedUpWithin(limit, windowAt(spec, now)) : 0);
}

export function withRow(state: QuotaState, key: number, edit: (row: Row) => Row): QuotaState {
  const rows = new Map(state.rows).set(key, edit(state.rows.get(key) ?? {}));
  // Every charge comes here, and V8 is several times slower at spreading what a spread has made.
  return Object.assign({}, state, { rows });
}
