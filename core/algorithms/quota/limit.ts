import { oneOf, quote, wholeNumber } from '../../validate';
import { type Period, QUOTA_PERIODS } from '../calendar';
import { complete, type LeasableOptions, leasableOptions, MAX_AMOUNT } from '../options';

export interface QuotaOptions extends LeasableOptions {
  /** What one period allows. At 0, a tenant has only its credits. */
  readonly limit: number;
  /** A calendar period. Weeks start on Monday. */
  readonly period: Period | Uppercase<Period>;
  /** An IANA name, such as `America/New_York`. @default 'UTC' */
  readonly timeZone?: string;
  /** How much more a period admits once the limit and any credits are spent. @default - none */
  readonly overage?: number;
  /** @internal Only a `RateLimiter` has tenants with a billing anchor. */
  readonly anchor?: 'calendar' | 'tenant';
}

export interface Quota extends QuotaOptions {
  readonly kind: 'quota';
  readonly period: Period;
  readonly timeZone: string;
  /** @internal When the tenant's record last changed its plan. It orders instances that disagree on the calendar. */
  readonly changedAt?: number;
  /** @internal Each raises the limit in the period that holds its `at`. */
  readonly topUps?: readonly { readonly at: number; readonly amount: number }[];
  /** @internal All that the tenant was ever granted. */
  readonly credits?: number;
  /** @internal Where the tenant's billing anchor lies within a calendar period. */
  readonly cycleOffsetMs?: number;
}

/** Allows a total for each calendar day, week or month. */
export function quota(options: QuotaOptions): Quota {
  const { overage, anchor = 'calendar' } = options;
  const isAnchored = oneOf('A quota\'s "anchor"', anchor, ['calendar', 'tenant']) === 'tenant';
  const limit: Quota = {
    kind: 'quota',
    limit: wholeNumber('A quota\'s "limit"', options.limit, 0, MAX_AMOUNT),
    period: oneOf('A quota\'s "period"', String(options.period).toLowerCase(), QUOTA_PERIODS),
    timeZone: timeZone(options.timeZone ?? 'UTC'),
    ...(overage !== undefined && { overage: wholeNumber('A quota\'s "overage"', overage, 0, MAX_AMOUNT) }),
    ...(isAnchored && { anchor }),
    ...leasableOptions(options),
  };
  const feature = limit.leased && billingFeatureOf(limit);
  if (feature)
    throw new RangeError(`A leased quota cannot have ${feature}, which must be exact. Remove one of the two.`);
  return complete({ ...options, anchor: undefined }, limit, ['overage', 'anchor']);
}

/** Names what the quota has that only the table keeps: Redis, Regions and leases do not. */
export function billingFeatureOf({ anchor, overage, limit, credits }: Quota): string | undefined {
  if (anchor) return 'a billing anchor';
  if (overage !== undefined) return '"overage"';
  return limit === 0 || credits ? 'prepaid credits ("limit": 0)' : undefined;
}

function timeZone(name: string): string {
  if (name === 'UTC') return name;
  try {
    new Intl.DateTimeFormat('en-US', { timeZone: name });
    return name;
  } catch {
    throw new RangeError(`A quota's "timeZone" is ${quote(name)}. Use an IANA name, such as "America/New_York".`);
  }
}
