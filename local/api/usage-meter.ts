import type { Numeric } from '../values';
import { Refusal } from './refusal';
import { ThrottleBucket } from './throttle-bucket';

interface Throttle {
  readonly RateLimit?: Numeric;
  readonly BurstLimit?: Numeric;
}

export type MethodThrottles = Readonly<Record<string, Throttle>>;

export interface PlanLimits {
  readonly Throttle?: Throttle;
  readonly Quota?: { readonly Limit?: Numeric; readonly Offset?: Numeric; readonly Period?: string };
}

const DAY_MS = 86_400_000;
/** The epoch was a Thursday, and weeks start on Sunday. */
const EPOCH_WEEKDAY = 4;

export const QUOTA_PERIODS: Readonly<Record<string, (now: number) => number>> = {
  DAY: (now) => Math.floor(now / DAY_MS),
  WEEK: (now) => Math.floor((now / DAY_MS + EPOCH_WEEKDAY) / 7),
  MONTH: (now) => new Date(now).getUTCFullYear() * 12 + new Date(now).getUTCMonth(),
};

/** What one key has used of one plan, over all the plan's stages. */
export class UsageMeter {
  private readonly buckets = new Map<Throttle, ThrottleBucket>();
  private period?: number;
  private used = 0;

  constructor(private readonly limits: PlanLimits) {}

  /** A method's throttle adds to the plan's; it never lifts it. */
  charge(methodThrottle: Throttle | undefined, now: number): void {
    for (const throttle of [methodThrottle, this.limits.Throttle]) {
      if (!throttle) continue;
      const bucket = this.buckets.get(throttle) ?? new ThrottleBucket(throttle.RateLimit, throttle.BurstLimit);
      this.buckets.set(throttle, bucket);
      if (!bucket.take(now)) throw new Refusal('THROTTLED');
    }
    const { Limit, Offset = 0, Period = '' } = this.limits.Quota ?? {};
    if (Limit === undefined) return;
    const period = QUOTA_PERIODS[Period]?.(now);
    if (period !== this.period) this.used = this.period === undefined ? Number(Offset) : 0;
    this.period = period;
    if (this.used >= Number(Limit)) throw new Refusal('QUOTA_EXCEEDED');
    this.used++;
  }
}
