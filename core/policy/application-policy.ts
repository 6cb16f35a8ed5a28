import { algorithmOf, capacityOf, keepsLedger, type Limit, parseLimit } from '../algorithms';
import { checkCorsOrigins, validHeaderStyles } from '../http/header-settings';
import type { RuleLimit } from '../routes/route';
import { checkFlags, checkOptionNames, oneOf, quote, wholeNumber } from '../validate';
import {
  FAILURE_MODES,
  type FailureMode,
  type HeaderStyle,
  POLICY_DEFAULTS,
  type PolicyLimit,
  type PolicyLimits,
  SUBJECTS,
  type Subject,
} from '.';
import { REQUESTS_OWNER } from './charges';
import { checkUnitsAgree, checkWrites, everyLimit, validDefaultPlan, writesOf } from './limit-sets';

/** Limits by name. `by` says whose requests are counted together, and is `tenant` by default. */
type SubjectLimits = Readonly<Record<string, Limit & { readonly by?: Subject }>>;

/** What a limiter inside an application enforces. The construct and the middleware's options both give this. */
export interface ApplicationSettings {
  /** Charged each request's cost. */
  readonly limits?: SubjectLimits;
  /** Count requests, whatever they cost. */
  readonly requestLimits?: SubjectLimits;
  /** Further limits that are charged the cost, by the caller's plan. */
  readonly plans?: Readonly<Record<string, { readonly limits: SubjectLimits }>>;
  /** For a caller with no plan, or an unknown one. @default - the only plan */
  readonly defaultPlan?: string;
  /** Limiters on one table share the counters of a limit if this and its name are the same. @default 'default' */
  readonly keyPrefix?: string;
  /** @default - 'closed' for SQS messages, and for requests under a sliding log or a limit with a block; else 'open' */
  readonly onStoreFailure?: FailureMode;
  /** @default 500 */
  readonly storeTimeoutMs?: number;
  /** Count and report, but refuse and delay nothing. @default false */
  readonly shadow?: boolean;
  /** @default ['draft-06', 'x-ratelimit'] */
  readonly headerStyles?: readonly HeaderStyle[];
  /** @default 64 */
  readonly ipv6PrefixLength?: number;
  /** The origins whose scripts may read a 429 or a 503, or `*`. @default - no CORS headers */
  readonly corsOrigins?: readonly string[];
  /** @default false */
  readonly corsAllowCredentials?: boolean;
}

/** The JSON that the construct puts in a function's environment. */
export interface DeployedSettings extends ApplicationSettings {
  readonly tableName: string;
}

export interface ApplicationPolicy
  extends Required<Omit<ApplicationSettings, 'defaultPlan' | 'onStoreFailure' | 'requestLimits'>> {
  readonly onStoreFailure?: FailureMode;
  readonly limits: PolicyLimits;
  readonly requestLimits: readonly RuleLimit[];
  readonly plans: Readonly<Record<string, { readonly limits: PolicyLimits }>>;
  readonly defaultPlan?: string;
}

export const SETTINGS_VARIABLE_PREFIX = 'RATE_LIMITER_POLICY_';

/** The environment variable of the construct with this id. */
export function settingsVariable(id: string): string {
  return SETTINGS_VARIABLE_PREFIX + id.replace(/\W/g, '_');
}

/** Checks the settings and fills in the defaults. */
export function applicationPolicy(settings: ApplicationSettings): ApplicationPolicy {
  const given = Object.entries(settings).filter(([, value]) => value !== undefined);
  const all = { ...POLICY_DEFAULTS, ...(Object.fromEntries(given) as ApplicationSettings) };
  const { keyPrefix, onStoreFailure, shadow, corsOrigins = [], corsAllowCredentials = false } = all;
  checkFlags({ shadow, corsAllowCredentials });
  checkCorsOrigins(corsOrigins, corsAllowCredentials);
  const limits = parseLimits(all.limits);
  const counted = parseLimits(all.requestLimits);
  const requestLimits = Object.entries(counted).map(([name, limit]) => ({ name, limit, owner: REQUESTS_OWNER }));
  const plans = Object.entries(all.plans ?? {}).map(([name, plan]) => {
    checkOptionNames(`plan ${quote(name)}`, plan, ['limits']);
    return [name, { limits: parseLimits(plan.limits) }] as const;
  });
  for (const ofPlan of [{}, ...plans.map(([, plan]) => plan.limits)]) {
    const names = [limits, counted, ofPlan].flatMap(Object.keys);
    const repeated = names.find((name, index) => names.indexOf(name) !== index);
    if (repeated !== undefined) throw new Error(`Two limits named ${quote(repeated)} apply together. Rename one.`);
    checkWrites({ ...limits, ...ofPlan }, requestLimits);
  }
  checkUnitsAgree({ limits, plans: Object.fromEntries(plans) });
  return {
    ...{ keyPrefix, shadow, corsOrigins, corsAllowCredentials, limits, requestLimits },
    plans: Object.fromEntries(plans),
    defaultPlan: validDefaultPlan(all.plans ?? {}, all.defaultPlan),
    onStoreFailure: onStoreFailure === undefined ? undefined : oneOf('"onStoreFailure"', onStoreFailure, FAILURE_MODES),
    storeTimeoutMs: wholeNumber('The store timeout, in milliseconds,', all.storeTimeoutMs, 1, 5000),
    headerStyles: validHeaderStyles(all.headerStyles),
    ipv6PrefixLength: wholeNumber('"ipv6PrefixLength"', all.ipv6PrefixLength, 1, 128),
  };
}

/** Every limit of the policy, with its name. */
export function applicationLimits(policy: ApplicationPolicy): [string, PolicyLimit][] {
  return [
    ...everyLimit(policy),
    ...policy.requestLimits.map(({ name, limit }): [string, PolicyLimit] => [name, limit]),
  ];
}

/** Throws unless the policy can work without a `RateLimiter`, whose records of tenants hold anchors and credits. */
export function checkStandsAlone(policy: ApplicationPolicy): void {
  const limits = applicationLimits(policy);
  if (limits.length === 0) throw new Error('There are no limits. Give "limits" at least one.');
  for (const [name, limit] of limits) {
    if (!keepsLedger(limit) || !(limit.anchor || capacityOf(limit) === 0)) continue;
    throw new Error(
      `Limit ${quote(name)} has ${limit.anchor ? 'a billing anchor' : 'the "limit" 0, for prepaid credits'}, and only a RateLimiter has records of tenants. Connect the function to one, or change the limit.`,
    );
  }
}

/**
 * The first limit that two policies on one store would keep in one counter, though they give it other settings. The
 * looser one would keep converting the counter, and the stricter one would never hold.
 */
export function clashingLimit(a: ApplicationPolicy, b: ApplicationPolicy): string | undefined {
  if (a.keyPrefix !== b.keyPrefix) return undefined;
  const theirs = countersOf(b);
  const clashes = (own: CounterUse, other: CounterUse): boolean =>
    own.counter === other.counter &&
    own.settings !== other.settings &&
    (!own.plan || !other.plan || own.plan === other.plan);
  return countersOf(a).find((own) => theirs.some((other) => clashes(own, other)))?.name;
}

type CounterUse = Record<'name' | 'plan' | 'counter' | 'settings', string>;

function countersOf({ limits, plans, requestLimits }: ApplicationPolicy): CounterUse[] {
  return Object.entries({ '': { limits }, ...plans }).flatMap(([plan, own]) =>
    writesOf(own.limits, plan ? [] : requestLimits).flatMap(({ key, limits }) =>
      Object.entries(limits).map(([name, limit]) => {
        const counter = [key, name, algorithmOf(limit).family, limit.shadow].join();
        return { name, plan, counter, settings: JSON.stringify(limit) };
      }),
    ),
  );
}

function parseLimits(limits: SubjectLimits = {}): PolicyLimits {
  const entries = Object.entries(limits).map(([name, limit]) => {
    const by = oneOf(`The "by" of limit ${quote(name)}`, limit?.by ?? 'tenant', SUBJECTS);
    return [name, { ...parseLimit(limit ?? {}), by }];
  });
  return Object.fromEntries(entries);
}
