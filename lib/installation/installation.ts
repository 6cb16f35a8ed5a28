import type { Function as LambdaFunction } from 'aws-cdk-lib/aws-lambda';
import type { CorsSettings } from '../../core/http/cors';
import type { Policy, PolicyLimit } from '../../core/policy';
import { quote } from '../../core/validate';
import { reaches } from '../connect/callers';
import { cloudFrontProblems } from '../gateway/cloudfront';
import { detachedProblems } from '../gateway/exposures';
import { isHttpProxy } from '../gateway/integration-headers';
import { warnOfNewCredentials } from '../gateway/notices';
import { type ExistingAuthorizer, isPreflight } from '../inventory/api-method';
import type { ApiInventory } from '../inventory/inventory';
import { type Authentication, authenticate } from '../policy/authentication';
import { type Coverage, cover, idleLimiterProblems, lowestCost } from '../policy/coverage';
import { warnOfHotItems } from '../policy/item-checks';
import { limitProblems } from '../policy/limit-checks';
import { Proxies } from '../proxy/proxies';
import { failOn } from '../report';
import { ANONYMOUS_PLAN } from '../throttling/usage-keys';
import type { LimiterParts } from './parts';

/** Puts a limiter on an API, once all its rules and methods are known: checks first, then the policy, then the wiring. */
export abstract class Installation<Inventory extends ApiInventory> {
  protected readonly coverage: Coverage;
  protected readonly authentication: Authentication;
  protected readonly proxies: Proxies;
  protected readonly attached: boolean;
  /** Whether API Gateway's throttles and WAF may refuse requests. */
  protected readonly enforced: boolean;

  constructor(
    protected readonly parts: LimiterParts,
    protected readonly inventory: Inventory,
  ) {
    const { limiter, props, settings, ruleSet, tenantPlans, connections } = parts;
    this.attached = props.attached ?? true;
    this.enforced = this.attached && !settings.shadow;
    this.coverage = cover(inventory, ruleSet, settings);
    const rules = ruleSet.rules.map(({ policy }) => policy);
    if (settings.store?.kind !== 'redis') warnOfHotItems(limiter, settings, rules, lowestCost(this.coverage));
    failOn(
      limitProblems(this.coverage, ruleSet.identities, { ...settings, connected: !connections.isEmpty }, (method) =>
        connections.serves(method, inventory.reader),
      ),
    );
    this.authentication = authenticate({
      scope: limiter,
      reader: inventory.reader,
      coverage: this.coverage,
      definitions: ruleSet.identities,
      settings,
      sharedTenantIds: props.sharedTenantIds === true,
      tenants: tenantPlans.tenants,
      isOurs: (existing) => this.isOurs(existing, inventory),
    });
    if (this.attached) failOn(idleLimiterProblems(this.coverage));
    else if (!props.acceptUnauthenticatedMethods) failOn(detachedProblems(this.authentication.methods));
    if (this.attached && settings.shadow) warnOfNewCredentials(limiter, this.authentication.methods);
    this.proxies = new Proxies(parts, inventory, this.coverage);
  }

  get untouched(): string[] {
    return this.coverage.untouched.map(({ key }) => key);
  }

  abstract apply(): void;

  /** Finds whatever escaped or undid `apply`, and what only the finished template shows. */
  audit(finished: Inventory): string[] {
    if (!this.attached) return [];
    const { props, enforcers } = this.parts;
    const known = new Set(this.inventory.methods.map(({ key }) => key));
    const context = { policy: enforcers.policy as Policy, authentication: this.authentication, waf: props.waf };
    return [
      ...finished.methods
        .filter((method) => method.definition && !known.has(method.key) && !isPreflight(method))
        .map(
          ({ key }) =>
            `${quote(key)} was added by an Aspect that ran after the limiter, so it is not limited. Add it outside the Aspect, or create the limiter after the construct that the Aspect visits.`,
        ),
      ...this.proxies.audit(finished),
      ...this.wiringProblems(finished),
      ...(props.acceptCloudFrontSettings ? [] : cloudFrontProblems(finished, context)),
    ];
  }

  /** The rules' limits that a connected function has to hold for the authorizer. */
  ruleLimitsBehind(handler: LambdaFunction): [string, PolicyLimit][] {
    return this.coverage.limited
      .filter(
        ({ method, proxied }) =>
          !proxied && reaches(method.definition?.integration.text ?? '', handler, this.inventory.reader),
      )
      .flatMap(({ matches }) => matches.flatMap(({ route }) => route.limits))
      .map(({ name, limit }) => [name, limit]);
  }

  protected abstract wiringProblems(finished: Inventory): string[];

  protected isOurs(existing: ExistingAuthorizer, { reader }: Inventory): boolean {
    return this.parts.enforcers.authorizer?.gateway.is(existing, reader) ?? false;
  }

  /** Hands the connected functions and the usage route what they need of the API. */
  protected connect(cors: CorsSettings | undefined): void {
    this.parts.connections.install(this.inventory, cors);
    this.parts.usageRoute?.allowOrigins(cors);
  }

  protected compilePolicy(pooledKeys: ReadonlyMap<string, string> = new Map()): Policy {
    const { limiter, settings, ruleSet, connections, thresholds, enforcers } = this.parts;
    const plans = Object.entries(settings.plans).map(([name, plan]) => [
      name,
      { ...plan, usageKey: pooledKeys.get(name) },
    ]);
    // Each function knows the others' methods too, since a stage may lag behind a change.
    const methods = this.authentication.methods.map(({ method, identities, scopes }) => [
      method.key,
      {
        identities,
        scopes: scopes.length > 0 ? this.inventory.reader.restore(scopes) : undefined,
        forwardsHeaders: isHttpProxy(method.definition?.integration) || undefined,
      },
    ]);
    const policy: Policy = {
      ...settings,
      identities: this.authentication.identities.map(({ policy }) => policy),
      plans: Object.fromEntries(plans),
      thresholds: thresholds.percents,
      connected: !connections.isEmpty || undefined,
      serviceName: connections.ownName,
      anonymousUsageKey: pooledKeys.get(ANONYMOUS_PLAN),
      rules: ruleSet.rules.map(({ policy }) => policy),
      methods: Object.fromEntries(methods),
      limiterPath: this.proxies.isEmpty ? undefined : limiter.node.path,
    };
    // The authorizer may be on methods that synth cannot see. A proxy never is.
    enforcers.policy = this.coverage.open ? { ...policy, methods: undefined } : policy;
    return policy;
  }
}
