import type { Span } from '../../core/algorithms/calendar';
import type { LedgerRow } from '../../core/algorithms/quota/ledger';
import type { Change, Snapshot } from '../../core/algorithms/transition';
import type { WindowSpec } from '../../core/algorithms/window';
import { keySuffix } from '../digest';

/** Where one subject's counters are kept. */
export interface Address {
  readonly key: string;
  /** Shadow limits are kept apart, so that they cannot disturb an enforced one. */
  readonly shadow: boolean;
}

/** Unique to the address, and of bounded length. It is part of the stored format. */
export function addressId({ key, shadow }: Address): string {
  return `${shadow ? 'shadow' : 'live'}${keySuffix(key)}`;
}

/** Splits an `addressId` into its mode, `#` for a key or `~` for a digest, and that key or digest. */
export const ADDRESS_ID = /^(live|shadow)([#~])(.*)$/s;

export interface ReadOptions {
  readonly signal: AbortSignal;
  /** Whether the read must see every earlier write. */
  readonly consistent: boolean;
  /** Also reads the earlier rows that converting these counters would carry over. */
  readonly toConvert?: Pick<Change, 'counters' | 'now'>;
}

export interface UpdateOptions {
  /** It may be a getter, which spreading leaves behind. */
  readonly signal: AbortSignal;
  /** What this store last returned for the address. It helps to choose the write, and never decides to admit. */
  readonly known?: Snapshot;
  /** @default Math.random */
  readonly random?: () => number;
}

export interface UpdateResult {
  readonly applied: boolean;
  /** The counters after the change, or those that refused it. */
  readonly snapshot: Snapshot;
  /** Set now and then if the store may evict counters. It says why, and what to do. */
  readonly evictionRisk?: string;
}

/** One quota of one subject. */
export interface LedgerId {
  /** The subject's `addressId`. */
  readonly place: string;
  readonly counterId: string;
  /** The calendar of rows that format version 1 archived without one, when it removed their counter. */
  readonly assumed?: WindowSpec;
}

/**
 * Keeps counters, and changes all of one subject's atomically. Pass one to a `Limiter`; its methods are not public API.
 */
export interface Store {
  /** @internal Equal for stores that hold the same counters. Absent: no other store does. */
  readonly id?: string;
  /** @internal Whether it keeps billing anchors, credits and overage. */
  readonly keepsBilling?: boolean;
  /** @internal Whether it heeds `Change.tentative`. */
  readonly takesTentative?: boolean;
  /** @internal Whether a write costs enough for simultaneous requests to share one. */
  readonly sharesWrites?: boolean;
  /** @internal How many calls the client can have under way at once. Absent: any number. */
  connections?(): number;
  /** @internal */
  read(address: Address, options: ReadOptions): Promise<Snapshot>;
  /** @internal Applies the change at most once, even if a reply is lost. */
  update(address: Address, change: Change, options: UpdateOptions): Promise<UpdateResult>;
  /** @internal The rows of a quota that began within `span`. */
  ledger(id: LedgerId, span: Span, options: ReadOptions): Promise<LedgerRow[]>;
  /** @internal Every quota with rows, some perhaps twice. Absent: a scan of the limiter's table finds them. */
  ledgers?(): AsyncIterable<LedgerId>;
  /** @internal Every subject's `addressId` and counters. Absent: a scan of the limiter's table finds them. */
  subjects?(): AsyncIterable<readonly [string, Snapshot]>;
}

/** The store failed, or did not answer in time. A change that was under way may have been applied. */
export class StoreUnavailableError extends Error {
  override readonly name: string = 'StoreUnavailableError';
}

/** The store cannot work as it is set up: no table, access denied, a wrong client. Such a failure never fails open. */
export class StoreConfigurationError extends StoreUnavailableError {
  override readonly name = 'StoreConfigurationError';
}

/** The store turned the call away, or never got it, so sending it again cannot apply it twice. */
export class NotAppliedError extends StoreUnavailableError {}

/** For the failure of a call that came before the write, or in place of it. */
export function asNotApplied(cause: Error): never {
  const isFault = cause instanceof StoreUnavailableError && !(cause instanceof StoreConfigurationError);
  throw isFault ? new NotAppliedError(cause.message, { cause }) : cause;
}

/** The store works, but this one key is too busy. Nothing was changed. Failing open here would lift the key's limit. */
export class KeyBusyError extends Error {
  override readonly name = 'KeyBusyError';
}

/** Whether a write that failed with this error is known to have changed nothing. */
export function wasNotApplied(error: unknown): boolean {
  return [NotAppliedError, KeyBusyError, StoreConfigurationError].some((kind) => error instanceof kind);
}
