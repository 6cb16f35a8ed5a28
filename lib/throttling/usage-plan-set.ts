import { Aws, type CfnResource, Fn, type IResolvable, Stack, Token } from 'aws-cdk-lib';
import { ApiKey, CfnUsagePlan, CfnUsagePlanKey, type IApiKey, type QuotaSettings } from 'aws-cdk-lib/aws-apigateway';
import type { Construct } from 'constructs';
import { oneOf, quote, wholeNumber } from '../../core/validate';
import { addDependency } from '../cdk-versions';
import { keepExported } from '../exports';
import type { ApiMethod } from '../inventory/api-method';
import { conditionOf } from '../inventory/conditions';
import { type Inventory, scopeIn } from '../inventory/inventory';
import { listOf, notEmpty, requireResolved } from '../report';
import { methodThrottles, type Throttle, validateRouteThrottles, validateThrottle } from './throttle';

/**
 * What API Gateway itself enforces on a plan, through a usage plan.
 *
 * Where tenants hold API Gateway's own keys, it applies to each key. Otherwise it applies to all the plan's tenants
 * together.
 */
export interface UsagePlanOptions {
  /**
   * The throttle across all methods.
   *
   * @default - none
   */
  readonly throttle?: Throttle;

  /**
   * Tighter throttles by route pattern, for at most 20 methods. They need `throttle`.
   *
   * @default - none
   */
  readonly routeThrottles?: Record<string, Throttle>;

  /**
   * API Gateway's own quota, which counts requests. Only where tenants hold API Gateway's own keys.
   *
   * @default - none
   */
  readonly nativeQuota?: QuotaSettings;
}

/** Options for `addTenant()`. */
export interface TenantOptions {
  /** The name of the tenant's plan. */
  readonly plan: string;

  /**
   * Keep the key but take it out of its plan, so that it gets 403.
   *
   * A key can be in only one plan of a stage, and CloudFormation adds before it removes. To change `plan`, deploy with
   * this set, and then again with the new plan.
   *
   * @default false
   */
  readonly suspended?: boolean;
}

interface DeclaredTenant {
  readonly keyId: string;
  readonly tenantId: string;
  readonly plan: string;
}

interface UsagePlanTerms {
  /** False leaves the throttles and quotas out, so that keys can propagate while nothing is refused. */
  readonly enforced: boolean;
  readonly untouched?: readonly ApiMethod[];
  /** What must be deployed before a key joins its plan, and so starts to work. */
  readonly keysWaitFor?: readonly CfnResource[];
}

const MAX_METHOD_THROTTLES = 20;
const MAX_QUOTA_OFFSET = { DAY: 0, WEEK: 6, MONTH: 27 };

/** One usage plan for each plan, and the keys that belong to them. */
export class UsagePlanSet {
  readonly tenants: DeclaredTenant[] = [];
  private readonly members: { readonly id: string; readonly keyId: string; readonly plan: string }[] = [];

  constructor(
    private readonly owner: Construct,
    readonly plans: Readonly<Record<string, UsagePlanOptions>>,
  ) {
    for (const [name, plan] of Object.entries(plans)) validatePlan(`plan ${quote(name)}`, plan);
  }

  addTenant(tenantId: string, { plan, suspended }: TenantOptions): IApiKey {
    const choices = Object.keys(this.plans);
    notEmpty("A tenant's id", requireResolved("A tenant's id", tenantId));
    if (!choices.includes(plan)) {
      const fix = choices.length > 0 ? `Use one of ${listOf(choices)}.` : 'Define it in "plans".';
      throw new Error(`Tenant ${quote(tenantId)} has the unknown plan ${quote(plan)}. ${fix}`);
    }
    if (this.tenants.some((tenant) => tenant.tenantId === tenantId)) {
      throw new Error(`Tenant ${quote(tenantId)} was added twice. Remove one of the two.`);
    }
    const id = `Tenant-${encodeURIComponent(tenantId)}`;
    const key = new ApiKey(this.owner, id, { description: `Key of tenant ${tenantId}` });
    this.tenants.push({ keyId: key.keyId, tenantId, plan });
    if (!suspended) this.addKey(id, key.keyId, plan);
    return key;
  }

  addKey(id: string, keyId: string, plan: string): void {
    this.members.push({ id, keyId, plan });
  }

  create(inventory: Inventory, { enforced, untouched, keysWaitFor = [] }: UsagePlanTerms): void {
    const stages = inventory.requireStages('the usage plans');
    const last = stages.findLast(({ resource }) => resource);
    const scope = scopeIn(last?.stack ?? Stack.of(this.owner), this.owner);

    for (const [name, plan] of Object.entries(this.plans)) {
      const throttles = methodThrottles(inventory.methods, plan.routeThrottles, untouched);
      if (throttles.length > MAX_METHOD_THROTTLES) {
        throw new Error(
          `The "routeThrottles" of plan ${quote(name)} reach ${throttles.length} methods, counting seven for each ANY, and a usage plan holds ${MAX_METHOD_THROTTLES}. Narrow the patterns.`,
        );
      }
      const byMethod = Object.fromEntries(throttles.map(({ verb, path, throttle }) => [`${path}/${verb}`, throttle]));
      const usagePlan = new CfnUsagePlan(scope, `Plan-${name}`, {
        description: `Plan ${name} of ${this.owner.node.path}`,
        apiStages: apiStagesOf(inventory, Stack.of(scope), enforced && throttles.length > 0 ? byMethod : undefined),
        throttle: enforced ? plan.throttle : undefined,
        quota: enforced ? plan.nativeQuota : undefined,
      });
      for (const { id, keyId } of this.members.filter((member) => member.plan === name)) {
        const membership = new CfnUsagePlanKey(scope, `${id}-Membership`, {
          keyId,
          keyType: 'API_KEY',
          usagePlanId: usagePlan.ref,
        });
        for (const earlier of keysWaitFor) addDependency(membership, earlier);
      }
    }
    for (const { keyId } of this.tenants) {
      if (!this.members.some((member) => member.keyId === keyId)) keepExported(keyId, this.owner, scope);
    }
  }
}

/** Where only some stages are under a condition, the plan must still exist for the others. */
function apiStagesOf(
  { api, stages }: Inventory,
  stack: Stack,
  throttle?: Record<string, Throttle>,
): (CfnUsagePlan.ApiStageProperty | IResolvable)[] {
  const conditions = stages.map(({ resource }) => (resource?.stack === stack ? conditionOf(resource) : undefined));
  return stages.map(({ name }, index) => {
    const condition = conditions[index];
    if (condition === undefined || new Set(conditions).size === 1)
      return { apiId: api.restApiId, stage: name, throttle };
    const byMethod = Object.entries(throttle ?? {}).map(([method, { rateLimit, burstLimit }]) => [
      method,
      { RateLimit: rateLimit, BurstLimit: burstLimit },
    ]);
    const entry = { ApiId: api.restApiId, Stage: name, Throttle: throttle && Object.fromEntries(byMethod) };
    return Fn.conditionIf(condition, entry, Aws.NO_VALUE);
  });
}

function validatePlan(owner: string, { throttle, routeThrottles = {}, nativeQuota }: UsagePlanOptions): void {
  if (throttle) validateThrottle(`The throttle of ${owner}`, throttle);
  validateRouteThrottles(owner, routeThrottles);
  if (!throttle && Object.keys(routeThrottles).length > 0) {
    throw new Error(`API Gateway accepts the "routeThrottles" of ${owner} only beside a "throttle". Add one.`);
  }
  if (!nativeQuota) return;
  wholeNumber(`The "limit" of the "nativeQuota" of ${owner}`, nativeQuota.limit, 1, 2 ** 31 - 1);
  const period = oneOf(`The "period" of the "nativeQuota" of ${owner}`, nativeQuota.period, ['DAY', 'WEEK', 'MONTH']);
  const { offset = 0 } = nativeQuota;
  if (Token.isUnresolved(offset)) return;
  wholeNumber(
    `With the period ${period}, the "offset" of the "nativeQuota" of ${owner}`,
    offset,
    0,
    MAX_QUOTA_OFFSET[period],
  );
}
