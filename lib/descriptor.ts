import { Lazy } from 'aws-cdk-lib';
import type { IdentityPolicy, Policy, Settings } from '../core/policy';
import type { DescribedPolicy, LimiterDescriptor } from '../core/policy/table-keys';

/** What only the finished app shows. */
interface Findings {
  readonly ofApi?: Policy;
  readonly untouched?: readonly string[];
  readonly mayServeOthers: boolean;
}

type Listener = (policy: DescribedPolicy | undefined) => void;

/** What `TenantAdmin` and the command line are told about a limiter. */
export class Descriptor {
  /** Small enough for an environment variable. */
  readonly brief: LimiterDescriptor;
  /** JSON, with the rules. */
  readonly full = Lazy.uncachedString({ produce: () => JSON.stringify({ ...this.brief, policy: this.policy() }) });
  private findings?: Findings;
  private readonly listeners: Listener[] = [];

  constructor(
    private readonly settings: Settings,
    own: Partial<LimiterDescriptor> & { readonly tableName: string },
  ) {
    const flag = (isSet: (findings: Partial<Findings>) => boolean): string =>
      Lazy.uncachedString({ produce: () => (isSet(this.findings ?? {}) ? 'yes' : '') });
    this.brief = {
      ...descriptorOf(settings, own.tableName),
      ...own,
      plansAreClaimed: flag(({ ofApi }) => mayClaimPlans(settings, ofApi)),
      ignoresKeys: flag(({ ofApi, mayServeOthers = true }) => ignoresKeys(ofApi, mayServeOthers)),
    };
  }

  whenComplete(listener: Listener): void {
    if (this.findings) listener(this.policy());
    else this.listeners.push(listener);
  }

  complete(findings: Findings): void {
    this.findings = findings;
    for (const listener of this.listeners) listener(this.policy());
  }

  private policy(): DescribedPolicy | undefined {
    return describedPolicy(this.settings, this.findings?.ofApi, this.findings?.untouched);
  }
}

export function descriptorOf(settings: Settings, tableName: string): LimiterDescriptor {
  const { keyPrefix, plans, defaultPlan, limits, recordCacheMs } = settings;
  const planLimits = Object.fromEntries(Object.entries(plans).map(([name, plan]) => [name, plan.limits]));
  return { tableName, keyPrefix, plans: Object.keys(plans), defaultPlan, limits, planLimits, recordCacheMs };
}

/** Whether a tenant can be on a plan that its record does not name. Without an API, a function's `caller` may name one. */
function mayClaimPlans({ plans }: Settings, ofApi: Policy | undefined): boolean {
  const claims = (identity: IdentityPolicy): boolean =>
    ('planClaim' in identity && Boolean(identity.planClaim)) ||
    ('planKey' in identity && Boolean(identity.planKey)) ||
    ('tenants' in identity && identity.tenants.length > 0);
  return Object.keys(plans).length > 1 && (ofApi?.identities.some(claims) ?? true);
}

/** A descriptor is passed as one argument of a command, which Linux holds to 128 KB. */
const MAX_POLICY_LENGTH = 100_000;

export function describedPolicy(
  { defaultCost, shadow, ipv6PrefixLength }: Settings,
  ofApi: Policy | undefined,
  untouched: readonly string[] | undefined,
): DescribedPolicy | undefined {
  const described = {
    ...{ defaultCost, shadow, ipv6PrefixLength, untouched },
    rules: ofApi?.rules ?? [],
    anonymous: ofApi?.identities.flatMap(({ kind }, index) => (kind === 'anonymous' ? index : [])) ?? [],
    methods: ofApi?.methods && Object.keys(ofApi.methods),
  };
  return JSON.stringify(described).length <= MAX_POLICY_LENGTH ? described : undefined;
}

/** `mayServeOthers`: a connected function, or another limiter on the same table, may check keys that the API does not. */
function ignoresKeys(ofApi: Policy | undefined, mayServeOthers: boolean): boolean {
  const kinds = ofApi?.identities.map(({ kind }) => kind) ?? ['apiKey'];
  return !kinds.includes('apiKey') && (kinds.includes('gatewayApiKey') || !mayServeOthers);
}
