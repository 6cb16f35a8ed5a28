import type { State } from '../../../core/algorithms';
import { countable, liveEntries } from '../../../core/algorithms/quota/ledger';
import type { Quota } from '../../../core/algorithms/quota/limit';
import { countedIn, isQuotaId, type QuotaState } from '../../../core/algorithms/quota/state';
import type { Snapshot } from '../../../core/algorithms/transition';
import { type WindowSpec, windowAt } from '../../../core/algorithms/window';
import { calendarOf } from '../../admin/stored-limits';
import type { Item } from '../dynamodb/item';
import type { Attributes } from '../dynamodb/update';

/** One Region's part of a quota. */
interface Share {
  readonly charged?: QuotaState;
  /**
   * No Region can change another's rows. So a reset records the sum that it saw as waived. The highest such sum
   * counts, which makes the same reset in two Regions one reset.
   */
  readonly waived?: QuotaState;
}

const QUOTA_ATTRIBUTE = /^\+?([^.]+)\.q|^=\+?([^:]+):/;

/** A waiver is stored as a quota of its own, and so is published, archived and expired like one. */
export function waiverId(id: string): string {
  return `+${id}`;
}

/** The quota to which an attribute, or an attribute of its waiver, belongs. */
export function quotaIdOf(attribute: string): string | undefined {
  const [, ofCounter, ofNote] = QUOTA_ATTRIBUTE.exec(attribute) ?? [];
  return (ofCounter ?? ofNote)?.concat('.q');
}

export function quotaIdsIn(items: readonly Attributes[]): string[] {
  return [...new Set(items.flatMap((item) => Object.keys(item).flatMap((name) => quotaIdOf(name) ?? [])))];
}

export function quotaShaped(spec: WindowSpec, limit: number): Quota {
  return { kind: 'quota', limit, ...calendarOf(spec) };
}

export function shareIn(item: Item, id: string): Share {
  return { charged: item.state(id), waived: item.state(waiverId(id)) } as Share;
}

/** Counted in all Regions less waived, by period. It is negative where a waiver arrived before the counts in it. */
export function balances(shares: readonly Share[], spec: WindowSpec): Map<number, number> {
  const sums = new Map<number, number>();
  const waivers = new Map<number, number>();
  for (const { charged, waived } of shares) {
    for (const [start, tokens] of periodsOf(charged, spec)) sums.set(start, (sums.get(start) ?? 0) + tokens);
    for (const [start, tokens] of periodsOf(waived, spec))
      waivers.set(start, Math.max(waivers.get(start) ?? 0, tokens));
  }
  for (const [start, tokens] of waivers) sums.set(start, (sums.get(start) ?? 0) - tokens);
  return sums;
}

/** A Region keeps an old calendar until its next request. Till then, its rows count as a conversion would carry them. */
function periodsOf(state: QuotaState | undefined, spec: WindowSpec): ReadonlyMap<number, number> {
  if (state === undefined) return new Map();
  if (state.spec === spec) return new Map([...state.rows.keys()].map((key) => [key, countedIn(state, key)]));
  const periods = new Map<number, number>();
  for (const entry of liveEntries(state)) {
    const { start } = windowAt(spec, entry.from);
    periods.set(start, (periods.get(start) ?? 0) + countable(state, entry));
  }
  return periods;
}

/** A subject's regional item, with every quota showing what counts against it in all Regions. It is no ledger. */
export class GlobalItem implements Snapshot {
  private readonly quotas = new Map<string, QuotaState | undefined>();

  /** `unused` gives the calendars of quotas that this Region may not have charged yet. */
  constructor(
    readonly regional: Item,
    readonly others: readonly Item[],
    private readonly unused: ReadonlyMap<string, QuotaState> = new Map(),
  ) {}

  state(id: string): State | undefined {
    if (!isQuotaId(id)) return this.regional.state(id);
    if (!this.quotas.has(id)) this.quotas.set(id, this.combine(id));
    return this.quotas.get(id);
  }

  blockedUntil(id: string): number | undefined {
    return this.regional.blockedUntil(id);
  }

  counterIds(): string[] {
    const ids = [this.regional, ...this.others].flatMap((item) => item.counterIds());
    return [...new Set(ids)].filter((id) => !id.startsWith('+'));
  }

  shares(id: string): Share[] {
    return [this.regional, ...this.others].map((item) => shareIn(item, id));
  }

  /** This Region's calendar and clock win, where it has any. */
  private combine(id: string): QuotaState | undefined {
    const shares = this.shares(id);
    const [newest] = shares
      .flatMap(({ charged }) => charged ?? [])
      .sort((a, b) => (b.convertedAt ?? b.latest) - (a.convertedAt ?? a.latest));
    const elsewhere = newest && (this.unused.get(id) ?? { spec: newest.spec, latest: 0, rows: new Map() });
    const own: QuotaState | undefined = shares[0]?.charged ?? elsewhere;
    if (own === undefined) return undefined;
    const rows = new Map(own.rows);
    for (const [key, used] of balances(shares, own.spec)) {
      rows.set(key, { ...rows.get(key), used: Math.max(0, used), waived: 0 });
    }
    return { ...own, rows, opening: own.opening && { ...own.opening, carried: 0 } };
  }
}
