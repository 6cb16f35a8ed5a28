import type { Duration } from 'aws-cdk-lib';
import type { Limit as LimitData } from '../core/algorithms';
import { leakyBucket, tokenBucket } from '../core/algorithms/bucket';
import { slidingLog } from '../core/algorithms/log';
import { quota } from '../core/algorithms/quota/limit';
import { slidingCounter } from '../core/algorithms/sliding-counter';
import { concurrency } from '../core/algorithms/slots';
import { fixedWindow } from '../core/algorithms/window';
import type { PolicyLimit, Subject } from '../core/policy';
import { quote } from '../core/validate';
import { requireResolved } from './report';

/** Whose requests a limit counts together. */
export class LimitBy {
  /** One counter for each tenant. */
  public static readonly TENANT: LimitBy = new LimitBy('tenant');
  /** One counter for each user of a tenant. Under `Identity.apiKey()`, a key without a user is its own user. */
  public static readonly USER: LimitBy = new LimitBy('user');
  /** One counter for each API key. */
  public static readonly KEY: LimitBy = new LimitBy('key');
  /** One counter for each IPv4 address or IPv6 prefix. */
  public static readonly IP: LimitBy = new LimitBy('ip');
  /** One counter for all callers together. */
  public static readonly SERVICE: LimitBy = new LimitBy('service');

  /** @internal */
  public readonly _subject: Subject;

  private constructor(subject: Subject) {
    this._subject = subject;
  }
}

/** The calendar period after which a quota starts again. */
export enum QuotaPeriod {
  /** From midnight to midnight. */
  DAY = 'day',
  /** From Monday to Sunday. */
  WEEK = 'week',
  /** From the first of the month to its last day. */
  MONTH = 'month',
}

/** From when a quota's periods are counted. */
export enum QuotaAnchor {
  /** From midnight, Monday or the first of the month. */
  CALENDAR = 'calendar',
  /** From the tenant's billing anchor, which `TenantAdmin.setBillingAnchor` sets. Without one, the calendar applies. */
  TENANT = 'tenant',
}

/** What every kind of limit takes. */
export interface LimitOptions {
  /**
   * Whose requests are counted together.
   *
   * @default LimitBy.TENANT
   */
  readonly by?: LimitBy;

  /**
   * What it counts: `requests`, or a unit of your own, such as `tokens`. A request meets the limit only if a rule or
   * the middleware reserves an amount of that unit.
   *
   * A unit is a letter and up to 63 letters, digits, `.`, `-` and `_`. Limits of the same name must have the same unit
   * in every plan.
   *
   * @default - the request's cost
   */
  readonly unit?: string;

  /**
   * Count and report what this limit would refuse, but refuse nothing.
   *
   * @default false
   */
  readonly shadow?: boolean;

  /**
   * Once the limit is exceeded, refuse the subject for this long. Requests in that time do not prolong it.
   *
   * @default - no block
   */
  readonly blockFor?: Duration;
}

/** What token buckets and quotas take. */
export interface LeasableOptions extends LimitOptions {
  /**
   * For a subject with over 1,000 requests a second: each instance takes several tokens in one write and spends them
   * by itself. The limit is then no longer exact. All limits that share the subject's item must be leased, or none.
   *
   * @default false
   */
  readonly leased?: boolean;
}

/** Options for `Limit.tokenBucket()`. */
export interface TokenBucketOptions extends LeasableOptions {
  /** The most tokens the bucket holds, which is the largest burst. A whole number. */
  readonly capacity: number;

  /** Tokens added per interval, continuously. May be fractional. */
  readonly refill: number;

  /**
   * The time in which `refill` tokens are added.
   *
   * @default Duration.seconds(1)
   */
  readonly interval?: Duration;
}

/** Options for `Limit.quota()`. */
export interface QuotaOptions extends LeasableOptions {
  /** What one period allows. A whole number. At 0 the quota is prepaid: a tenant has only its credits. */
  readonly limit: number;

  /** The calendar period. */
  readonly period: QuotaPeriod;

  /**
   * The IANA time zone in which periods begin, such as `America/New_York`.
   *
   * @default "UTC"
   */
  readonly timeZone?: string;

  /**
   * From when periods are counted.
   *
   * @default QuotaAnchor.CALENDAR
   */
  readonly anchor?: QuotaAnchor;

  /**
   * How much more a period admits once the limit and any credits are spent. The export has a column for it.
   *
   * @default - none
   */
  readonly overage?: number;
}

/** Options for `Limit.fixedWindow()`, `Limit.slidingCounter()` and `Limit.slidingLog()`. */
export interface WindowOptions extends LimitOptions {
  /** The tokens that one window allows. A whole number. */
  readonly limit: number;

  /** The length of the window. */
  readonly window: Duration;
}

/** Options for `Limit.leakyBucket()`. */
export interface LeakyBucketOptions extends LimitOptions {
  /** Tokens let out per interval, evenly. May be fractional. */
  readonly rate: number;

  /**
   * The time in which `rate` tokens are let out.
   *
   * @default Duration.seconds(1)
   */
  readonly interval?: Duration;

  /** Tokens that may wait behind the one being let out. A whole number. */
  readonly queue: number;

  /**
   * A request that would wait longer is refused.
   *
   * @default - as long as the queue takes
   */
  readonly maxWait?: Duration;
}

/** Options for `Limit.concurrency()`. */
export interface ConcurrencyOptions extends LimitOptions {
  /** Slots, up to 100. A request holds one, whatever it costs. */
  readonly limit: number;

  /** When the slots of a holder that died are free again. Set it above the longest request. */
  readonly expiry: Duration;
}

/** How much a caller may use, and how fast. */
export class Limit {
  /** Allows bursts up to a capacity, and a steady rate after that. */
  public static tokenBucket(options: TokenBucketOptions): Limit {
    return new Limit(options, () => tokenBucket(inMilliseconds(options)));
  }

  /** Allows a total for each day, week or month, and keeps a ledger to bill from. */
  public static quota(options: QuotaOptions): Limit {
    const { by = LimitBy.TENANT, anchor, limit, overage } = options;
    const made = new Limit(options, () => quota(inMilliseconds(options)));
    if (anchor === QuotaAnchor.TENANT && (by === LimitBy.IP || by === LimitBy.SERVICE)) {
      throw new Error(
        `A quota by ${by._subject} is shared by tenants, so it cannot follow one's billing anchor. Remove "anchor".`,
      );
    }
    if (limit === 0 && !overage && by !== LimitBy.TENANT) {
      throw new Error(
        `A quota by ${by._subject} has the "limit" 0, and only a quota by tenant takes credits. Raise the limit.`,
      );
    }
    return made;
  }

  /** Allows a total for each window, counted from the Unix epoch. Twice the limit can pass around a boundary. */
  public static fixedWindow(options: WindowOptions): Limit {
    return new Limit(options, () => fixedWindow(inMilliseconds(options)));
  }

  /** Estimates a sliding window from the current fixed window and the previous one. For limits of 10 and more. */
  public static slidingCounter(options: WindowOptions): Limit {
    return new Limit(options, () => slidingCounter(inMilliseconds(options)));
  }

  /** An exact sliding window, for limits up to 100, such as on logins. */
  public static slidingLog(options: WindowOptions): Limit {
    return new Limit(options, () => slidingLog(inMilliseconds(options)));
  }

  /** Delays requests to a steady rate. It needs the proxy or the middleware, since an authorizer must not sleep. */
  public static leakyBucket(options: LeakyBucketOptions): Limit {
    return new Limit(options, () => leakyBucket(inMilliseconds(options)));
  }

  /**
   * Limits the requests under way at once. It needs the proxy or the middleware, since an authorizer never sees a
   * request end.
   */
  public static concurrency(options: ConcurrencyOptions): Limit {
    return new Limit(options, () => concurrency(inMilliseconds(options)));
  }

  /** @internal */
  public readonly _policy: PolicyLimit;

  private constructor(options: LimitOptions, validate: () => LimitData) {
    for (const [name, value] of Object.entries(options)) requireResolved(`A limit's "${name}"`, value);
    if (options.by !== undefined && !(options.by instanceof LimitBy)) {
      throw new TypeError(`A limit's "by" is ${quote(options.by)}. Use a LimitBy, such as LimitBy.IP.`);
    }
    this._policy = { ...validate(), by: (options.by ?? LimitBy.TENANT)._subject };
  }
}

const DURATIONS = {
  interval: 'intervalMs',
  window: 'windowMs',
  maxWait: 'maxWaitMs',
  expiry: 'expiryMs',
  blockFor: 'blockMs',
} as const;

type InMilliseconds<T> = Omit<T, 'by'> & { [K in keyof T & keyof typeof DURATIONS as (typeof DURATIONS)[K]]: number };

/** Gives each `Duration` under the name that the engine has for it. */
function inMilliseconds<T extends LimitOptions>(options: T): InMilliseconds<T> {
  const converted = Object.entries(DURATIONS).flatMap(([name, engineName]) => {
    const duration = options[name as keyof T] as Duration | undefined;
    if (duration !== undefined && typeof duration.toMilliseconds !== 'function') {
      throw new TypeError(`A limit's "${name}" is ${quote(duration)}. Use a Duration, such as Duration.minutes(1).`);
    }
    return [
      [name, undefined],
      [engineName, duration?.toMilliseconds()],
    ];
  });
  return { ...options, by: undefined, ...Object.fromEntries(converted) };
}
