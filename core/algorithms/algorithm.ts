import { DAY_MS } from './calendar';

/**
 * How long settings that were just converted stay in the store. While a change rolls out, instances disagree, and
 * without this they would convert back and forth on every request.
 */
export const SETTLING_MS = 5000;

export interface Debit {
  readonly cost: number;
  readonly now: number;
  /** Names the slots of a concurrency limit that are taken, or given back. */
  readonly holder?: string;
  /** When the work was admitted, for a charge that comes later. @default now */
  readonly chargedAt?: number;
  /** The plan to name in a quota's row. */
  readonly plan?: string;
}

export interface Refund extends Debit {
  /** When the cost was charged. A window gives back only what it was charged itself. */
  readonly chargedAt: number;
}

export interface Balance {
  /** Whole tokens left, never below zero. */
  readonly remaining: number;
  /** Until the limit is whole again. */
  readonly resetMs: number;
  /** The time over which the limit grants its capacity. */
  readonly windowMs: number;
}

/** The rate that a limit allows in the long run. */
export interface Pace {
  readonly tokens: number;
  readonly perMs: number;
}

/** How `describe` writes a number, and a time as in `per 5 minutes`. */
interface Wording {
  readonly number: (value: number) => string;
  readonly per: (ms: number) => string;
}

/**
 * One kind of limit: its traits, and how it counts. Other code asks for a trait, and never for the kind. The methods are
 * pure: time is an argument, and states are never changed in place.
 */
export interface Algorithm<L, S> {
  /** One letter. Limits of the same name and family share a state. It is part of the stored format. */
  readonly family: string;
  /** Whether people bill from it. Then it must count all that is admitted, also in shadow mode and in an outage. */
  readonly keepsLedger?: boolean;
  /** Whether a request holds its tokens until it is released, so that only code which sees it end can apply the limit. */
  readonly holdsUntilRelease?: boolean;
  /** Whether it is made to stop guessing, and so fails closed by default. */
  readonly guardsAgainstAbuse?: boolean;
  /** Set if it counts within windows: ones that end at fixed instants, or one that slides along. */
  readonly window?: 'aligned' | 'sliding';
  /** Validates a limit's options. */
  parse(options: L): L;
  /** Throws for settings that would work badly. Stored settings are not checked, so that they still open. */
  check?(limit: L): void;
  /** Whether it draws on credits, so that a cost beyond its size may fit once more are granted. */
  isPrepaid?(limit: L): boolean;
  /** The highest cost that the limit can ever admit. */
  size(limit: L): number;
  pace?(limit: L): Pace;
  /** What the limit allows, as in `100 at once, refilled at 10 per second`. */
  describe(limit: L, wording: Wording): string;
  /** Set if it delays requests: the longest that one waits for its turn. */
  longestDelayMs?(limit: L): number;
  /** The state of a subject never seen before. */
  empty(limit: L, now: number): S;
  /** Undoes what a clock far ahead did, before any operation. Returns `stored` itself when that is sound. */
  mend?(stored: S, now: number): S;
  /** Carries usage over from other settings. Returns `stored` itself when there is nothing to convert yet. */
  convert(limit: L, stored: S, now: number): S;
  /** The shortest wait after which the cost fits, if nothing else happens. Zero when it fits now. */
  waitMs(limit: L, state: S, charge: Debit): number;
  /** Takes the cost, whether it fits or not. */
  take(limit: L, state: S, charge: Debit): S;
  refund(limit: L, state: S, refund: Refund): S;
  /** Whether a refund would undo all that taking this cost does. Absent: it would. */
  isReversible?(limit: L, state: S, charge: Debit): boolean;
  /** Whether the refund comes too late, and changes nothing. */
  dropsRefund?(state: S, refund: Refund): boolean;
  reset(limit: L, state: S, now: number): S;
  /** The size of the limit at present, where that depends on the state. */
  capacity?(limit: L, state: S, now: number): number;
  balance(limit: L, state: S, now: number): Balance;
  /** How long a request must wait for its turn, given the state after it was charged. */
  delayMs?(limit: L, state: S, charge: Debit): number;
  /** The instant at which a charge made `now` is booked, where the state can be ahead of this clock. */
  bookedAt?(state: S, now: number): number;
}

export function isSettling(convertedAt: number | undefined, now: number): boolean {
  return convertedAt !== undefined && now < convertedAt + SETTLING_MS && !isFarAhead(convertedAt, now);
}

/** Whether a stored time is too far ahead to come from a clock that is merely a little fast. */
export function isFarAhead(time: number, now: number): boolean {
  return time > now + DAY_MS;
}
