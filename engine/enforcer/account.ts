import { amountFor, REQUESTS, type Units } from '../../core/algorithms/units';
import { COST, type Totals } from '../../core/http/used-header';
import type { PolicyLimit } from '../../core/policy';
import { limitNamed } from '../../core/policy/allowance';
import { type Charge, narrowed } from '../../core/policy/charges';
import { quote } from '../../core/validate';
import type { Limiter } from '../limiter/limiter';
import { isBilled } from '../limiter/request';
import type { ReportUsage } from '../limiter/usage-incident';
import type { Report } from '../metrics/reporter';
import type { Booking } from './bookings';
import type { Outcome } from './outcome';

export interface AccountParts {
  readonly limiter: Limiter;
  readonly clock: () => number;
  readonly report: Report;
  readonly reportUsage: ReportUsage;
  /** The units that the limits count. */
  readonly units: readonly string[];
}

/** Finds the limits of units that the request did not reserve. */
type FindUnreserved = (units: readonly string[]) => Promise<Charge[]>;

function clearable(name: string, limit: PolicyLimit | undefined): PolicyLimit {
  if (limit && !isBilled(limit) && limit.by !== 'service') return limit;
  const cause = limit
    ? 'is a quota, or counts all callers together'
    : 'is no bucket, window or log that the request met';
  throw new RangeError(`${quote(name.slice(0, 100))} ${cause}, so it is not cleared.`);
}

/** What one admitted request has been charged, and the corrections to that. Nothing here fails the request. */
export class Account {
  private work: Promise<void> = Promise.resolve();
  private readonly charged = new Map<Booking, Totals>();
  /** Bookings whose correction failed, so that no later one knows where their rate limits stand. */
  private readonly unsure = new Set<Booking>();
  private readonly admittedAt: number;

  /** `outcome` holds the slots. */
  constructor(
    private readonly parts: AccountParts,
    bookings: readonly Booking[],
    private readonly outcome: Outcome,
    private readonly findUnreserved?: FindUnreserved,
  ) {
    this.admittedAt = bookings[0]?.at ?? parts.clock();
    for (const booking of bookings) this.open(booking);
  }

  /** The units that have been charged, if only with nothing. */
  get units(): string[] {
    return [...this.charged.keys()].flatMap(({ units = {} }) => Object.keys(units));
  }

  /** Makes these the request's totals. The limits that count requests keep theirs. */
  settle(totals: Totals): Promise<void> {
    return this.inTurn(async () => {
      await this.openUnreserved(totals);
      await this.rebook((booking, unit) => (unit === COST && !booking.weighted ? undefined : totals.get(unit)));
    });
  }

  /** Makes a limit that the request met whole again, and lifts its block. */
  clear(name: string): Promise<void> {
    return this.inTurn(async () => {
      try {
        const booking = [...this.charged.keys()].find(({ limits }) => limitNamed(limits, name));
        const limit = clearable(name, booking?.limits[name]);
        await this.parts.limiter.reset({ key: booking?.key as string, limits: { [name]: limit } });
      } catch (error) {
        this.parts.report({ caller: this.outcome.caller }, [{ metric: 'SettlementFailed', reason: String(error) }]);
      }
    });
  }

  refund(): Promise<void> {
    return this.inTurn(() => this.rebook(() => 0));
  }

  /** Frees the slots, and waits for the corrections so far. */
  async close(): Promise<void> {
    const { decision, caller } = this.outcome;
    const [failure] = await Promise.all([decision && this.parts.limiter.release(decision), this.work]);
    if (failure) this.parts.report({ caller }, [{ metric: 'ReleaseFailed', reason: failure.message }]);
  }

  private open(booking: Booking): void {
    const amounts = Object.values(booking.limits).map(
      (limit) => [limit.unit ?? COST, amountFor(limit, booking) ?? 0] as const,
    );
    this.charged.set(booking, new Map(amounts));
  }

  private inTurn(step: () => Promise<void>): Promise<void> {
    this.work = this.work.then(step);
    return this.work;
  }

  private async openUnreserved(totals: Totals): Promise<void> {
    const units = [...totals.keys()].filter(
      (unit) => this.parts.units.includes(unit) && totals.get(unit) !== 0 && !this.units.includes(unit),
    );
    if (units.length === 0) return;
    try {
      for (const charge of (await this.findUnreserved?.(units)) ?? []) this.open({ ...charge, at: this.admittedAt });
    } catch (error) {
      const [tenantId, at] = [this.outcome.caller?.tenantId, new Date(this.admittedAt).toISOString()];
      const reason = `The tenant's limits could not be read, so this is not kept. ${error}`;
      for (const unit of units)
        this.parts.reportUsage({ metric: 'Unrecorded', amount: totals.get(unit), unit, tenantId, at, reason });
    }
  }

  private async rebook(totalOf: (booking: Booking, unit: string) => number | undefined): Promise<void> {
    const corrections = [...this.charged].map(([booking, before]) => {
      const after = new Map([...before].map(([unit, total]) => [unit, totalOf(booking, unit) ?? total]));
      this.charged.set(booking, after);
      return this.correct(booking, (unit) => Number(after.get(unit)) - Number(before.get(unit)));
    });
    await Promise.all(corrections);
  }

  private async correct(booking: Booking, moreOf: (unit: string) => number): Promise<void> {
    const isDue = (limit: PolicyLimit): boolean => {
      const more = moreOf(limit.unit ?? COST);
      return more !== 0 && (isBilled(limit) || !(this.unsure.has(booking) || (more < 0 && booking.degraded)));
    };
    const [corrected] = narrowed([booking], isDue);
    if (corrected === undefined) return;
    const named = [REQUESTS, ...Object.keys(corrected.units ?? {})];
    const units: Units = Object.fromEntries(named.map((unit) => [unit, moreOf(unit)]));
    try {
      await this.parts.limiter.settle(corrected, moreOf(COST), units);
    } catch (error) {
      this.unsure.add(booking);
      const incident = {
        metric: 'SettlementFailed',
        limits: Object.keys(corrected.limits),
        reason: String(error),
      } as const;
      this.parts.report({ caller: this.outcome.caller }, [incident]);
    }
  }
}
