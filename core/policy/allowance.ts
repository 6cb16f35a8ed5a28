import { isLeased, keepsLedger } from '../algorithms';
import { cycleOffset } from '../algorithms/cycle';
import type { Quota } from '../algorithms/quota/limit';
import type { RuleLimit } from '../routes/route';
import type { PolicyLimit, PolicyLimits } from '.';
import { capOf, withCap } from './key-caps';
import { ifFitting, isInForce, overridden } from './overrides';
import type { StoredOverride, TenantRecord } from './tenant-record';

interface Allowance {
  readonly limits: PolicyLimits;
  /** Why an override was left out. */
  readonly problem?: string;
}

/** The plan that a tenant's record or its credential names, if the policy has it, and else the default plan. */
export function planFor(plans: object, defaultPlan: string | undefined, named: string | undefined): string | undefined {
  return named !== undefined && Object.hasOwn(plans, named) ? named : defaultPlan;
}

/** The limits that take a caller's costs: the top-level ones and the plan's, with all that the tenant's record adds. */
export function allowanceOf(
  topLevel: PolicyLimits,
  plan: PolicyLimits = {},
  tenant: TenantRecord | undefined,
  now: number,
  keyId?: string,
): Allowance {
  let limits = { ...topLevel, ...plan };
  let problem: string | undefined;
  if (tenant === undefined) return { limits };
  for (const override of tenant.overrides) {
    if (!isInForce(override, now)) continue;
    const result = ifFitting(overridden, limitNamed(limits, override.name), override);
    if (result === undefined) problem = `override of ${override.name} does not fit the plan`;
    else limits[override.name] = result;
  }
  const uncapped = limits;
  for (const override of capsOf(tenant, keyId, now)) {
    // A cap outlasts a change of plan, and waits if the new plan lacks its limit.
    const base = limitNamed(uncapped, override.name);
    const cap = base && ifFitting(capOf, base, override);
    if (cap) limits = withCap(limits, override.name, cap);
    else if (base) problem = `a key's override of ${override.name} does not fit the plan`;
  }
  for (const [name, limit] of Object.entries(limits)) limits[name] = forTenant(name, limit, tenant);
  return { limits, problem };
}

/** The rules' limits, with the tenant's overrides. One that no longer fits its rule is left out. */
export function ruleLimitsOf(
  limits: readonly RuleLimit[],
  tenant: TenantRecord | undefined,
  now: number,
): readonly RuleLimit[] {
  const overrides = tenant?.ruleOverrides;
  if (!overrides?.length) return limits;
  return limits.map((own) => {
    const limit = overrides
      .filter((override) => override.rule === own.owner && override.name === own.name && isInForce(override, now))
      .reduce((base, override) => ifFitting(overridden, base, override) ?? base, own.limit);
    return { ...own, limit };
  });
}

/** A key's overrides in force. A boost has the numbers of the one below it too. */
function capsOf({ keyOverrides = [] }: TenantRecord, keyId: string | undefined, now: number): StoredOverride[] {
  const own = keyOverrides.filter((override) => override.keyId === keyId && isInForce(override, now));
  return own.map((override) => {
    const below = override.boost && own.find(({ name, boost }) => name === override.name && !boost);
    return below ? { ...override, numbers: { ...below.numbers, ...override.numbers } } : override;
  });
}

/** A quota, with what the tenant's record says about it. Tenants share those by address and for the service. */
export function forTenant(name: string, limit: PolicyLimit, tenant: TenantRecord): PolicyLimit {
  if (!keepsLedger(limit) || limit.by === 'ip' || limit.by === 'service') return limit;
  const { changedAt, topUps, billingAnchor } = tenant;
  const own = limit.by === 'tenant' ? topUps.filter((topUp) => topUp.name === name) : [];
  const credits = takesCredits(limit) ? tenant.credits?.find((entry) => entry.name === name)?.granted : undefined;
  const cycleOffsetMs =
    limit.anchor && billingAnchor !== undefined ? cycleOffset(limit.period, limit.timeZone, billingAnchor) : undefined;
  return { ...limit, changedAt, topUps: own.length > 0 ? own : undefined, credits, cycleOffsetMs };
}

export function limitNamed(limits: PolicyLimits, name: string): PolicyLimit | undefined {
  return Object.hasOwn(limits, name) ? limits[name] : undefined;
}

export function takesTopUps(limit: PolicyLimit): limit is PolicyLimit & Quota {
  return keepsLedger(limit) && limit.by === 'tenant';
}

export function takesCredits(limit: PolicyLimit): boolean {
  return takesTopUps(limit) && !isLeased(limit);
}
