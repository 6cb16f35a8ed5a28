import { Token } from 'aws-cdk-lib';
import type { QuotaSettings } from 'aws-cdk-lib/aws-apigateway';
import { capacityOf, isPrepaid, keepsLedger } from '../../core/algorithms';
import { amountFor, REQUESTS } from '../../core/algorithms/units';
import type { PolicyLimit, Settings } from '../../core/policy';
import type { MergedRules } from '../../core/routes/route';
import { quote } from '../../core/validate';
import type { IdentityDefinition } from '../identities/definition';
import type { Coverage } from '../policy/coverage';
import { boundOf, type Envelope, mostWithin, staysUnder } from './envelope';
import type { GatewayLimit } from './gateway-limits';
import type { Throttle } from './throttle';
import { ANONYMOUS_PLAN } from './usage-keys';

/** One caller's requests that a gateway limit counts. */
interface Traffic {
  readonly plan: string | undefined;
  readonly routes: readonly MergedRules[];
  /** The enforced limits that take a route's cost. */
  readonly weighted: readonly PolicyLimit[];
}

/** Requests reach the throttle less evenly than they left the authorizer, so the advice leaves a margin. */
const ADVISED_SHARE = 0.8;
const LONGEST_DAYS = { DAY: 1, WEEK: 7, MONTH: 31 };

/** Finds API Gateway's limits that one caller can reach within its own. It would be charged for what they turn away. */
export function reachProblems(
  gatewayLimits: readonly GatewayLimit[],
  { limited }: Coverage,
  identities: readonly IdentityDefinition[],
  settings: Settings,
): string[] {
  const named = Object.keys(settings.plans);
  const plans = [ANONYMOUS_PLAN, ...(named.length > 0 ? named : [undefined])];
  const sold = new Set<string>();
  const reached = new Map<string, { limit: GatewayLimit; traffic: Traffic }>();
  for (const limit of gatewayLimits) {
    const routes = limited
      .filter(({ method }) => limit.methods.some(({ key }) => key === method.key))
      .flatMap(({ matches }) => matches.map(({ route }) => route));
    for (const plan of plans.filter((own) => (limit.plan ?? own) === own)) {
      const isAnonymous = plan === ANONYMOUS_PLAN;
      const traffic = {
        plan,
        routes: routes.filter(({ identity }) => (identities[identity]?.kind === 'anonymous') === isAnonymous),
        weighted: Object.values({ ...settings.limits, ...settings.plans[plan ?? '']?.limits }).filter(
          ({ shadow, by }) => !shadow && (!isAnonymous || by === 'ip' || by === 'service'),
        ),
      };
      if (limit.throttle && quotasOf(traffic).some(isSoldByUse)) sold.add(describeSold(limit, plan));
      if (quotasOf(traffic).length === 0 || !canReach(traffic, limit)) continue;
      const id = `${plan} ${limit.label}`;
      const earlier = reached.get(id);
      reached.set(id, {
        limit: { ...limit, methods: [...new Set([...(earlier?.limit.methods ?? []), ...limit.methods])] },
        traffic: { ...traffic, routes: [...(earlier?.traffic.routes ?? []), ...traffic.routes] },
      });
    }
  }
  return sold.size > 0 ? [...sold] : [...reached.values()].map(({ limit, traffic }) => describe(limit, traffic));
}

function isSoldByUse(limit: PolicyLimit): boolean {
  return isPrepaid(limit) || (keepsLedger(limit) && Boolean(limit.overage));
}

/** All callers together can reach any throttle, and then each would pay money for a 429. */
function describeSold({ label }: GatewayLimit, plan: string | undefined): string {
  return `A caller${plan && plan !== ANONYMOUS_PLAN ? ` on plan ${quote(plan)}` : ''} spends credits or overage on a method under ${label}. API Gateway turns requests away after the authorizer has charged them, so it would pay for those. Use Enforcement.PROXY, which charges after the throttle, or remove that throttle. A Limit.tokenBucket() with "by: LimitBy.SERVICE" protects the backend in its place.`;
}

function quotasOf({ routes, weighted }: Traffic): PolicyLimit[] {
  const ofRules = routes.flatMap((route) =>
    route.limits.flatMap(({ limit }) => (amountFor(limit, { ...route, cost: 1 }) ? limit : [])),
  );
  const dearest = routes.map((route) => ({ ...route, cost: Math.max(route.cost, ...Object.values(route.queryCosts)) }));
  const charged = [...weighted.filter((limit) => dearest.some((route) => amountOn(route, limit) > 0)), ...ofRules];
  return charged.filter((limit) => keepsLedger(limit) && !limit.shadow);
}

/** What a route takes from one of the limiter's or the plan's limits. */
function amountOn(route: MergedRules, limit: PolicyLimit): number {
  return route.standsAlone ? 0 : (amountFor(limit, route) ?? 0);
}

/** The least that any of the routes takes. */
function leastOn(routes: readonly MergedRules[], limit: PolicyLimit): number {
  return Math.min(...routes.map((route) => amountOn(route, limit)));
}

/** A settlement can give a reservation back, so only limits without a unit of the user's bound the requests. */
function boundsRequests({ unit }: PolicyLimit): boolean {
  return unit === undefined || unit === REQUESTS;
}

function canReach(traffic: Traffic, { throttle, nativeQuota }: GatewayLimit): boolean {
  const numbers = [throttle?.rateLimit, throttle?.burstLimit, nativeQuota?.limit].filter((own) => own !== undefined);
  if (numbers.length === 0 || numbers.some((own) => typeof own !== 'number' || Token.isUnresolved(own))) return false;
  if (throttle) return !envelopesOf(traffic).some((envelopes) => staysUnder(envelopes, throttle));
  return mostRequests(traffic, nativeQuota as QuotaSettings) > (nativeQuota?.limit as number);
}

/** Two ways to bound the traffic: by limits that hold for all its routes, or with the free routes each under their own. */
function envelopesOf(traffic: Traffic): Envelope[][] {
  const { routes } = traffic;
  const [priced, free] = [routes.filter(({ cost }) => cost > 0), routes.filter(({ cost }) => cost === 0)];
  const freeKinds = new Map(free.map((route) => [route.limits.map(({ owner }) => owner).join(), [route]]));
  return [[routes], [priced, ...freeKinds.values()]].map((groups) =>
    groups.filter((group) => group.length > 0).map((group) => envelopeOf(traffic, group)),
  );
}

/** The limits that every one of the routes meets. A caller with an identity may use many addresses. */
function envelopeOf(traffic: Traffic, routes: readonly MergedRules[]): Envelope {
  const byAddress = traffic.plan === ANONYMOUS_PLAN || quotasOf(traffic).every(({ by }) => by === 'ip');
  const binds = (limit: PolicyLimit): boolean =>
    !limit.shadow && boundsRequests(limit) && (limit.by !== 'ip' || byAddress);
  const shared = (routes[0]?.limits ?? []).filter(({ owner, name }) =>
    routes.every(({ limits }) => limits.some((other) => other.owner === owner && other.name === name)),
  );
  return [
    ...traffic.weighted
      .filter(binds)
      .flatMap((limit) => (leastOn(routes, limit) > 0 ? boundOf(limit, leastOn(routes, limit)) : [])),
    ...shared.filter(({ limit }) => binds(limit)).flatMap(({ limit }) => boundOf(limit, 1)),
  ];
}

/** In one period of API Gateway's own quota. Its days and months are those of UTC; its weeks are not ours. */
function mostRequests(traffic: Traffic, native: QuotaSettings): number {
  const { period = 'DAY', offset = 0 } = native;
  const isAligned = (limit: PolicyLimit): boolean =>
    keepsLedger(limit) &&
    boundsRequests(limit) &&
    !limit.anchor &&
    limit.by !== 'ip' &&
    limit.period === period.toLowerCase() &&
    limit.timeZone === 'UTC';
  const aligned = offset === 0 && period !== 'WEEK' ? traffic.weighted.filter(isAligned) : [];
  const bounds = envelopesOf(traffic).map((envelopes) => mostWithin(envelopes, LONGEST_DAYS[period] * 86_400));
  return Math.floor(Math.min(...bounds, ...aligned.map((limit) => capacityOf(limit) / leastOn(traffic.routes, limit))));
}

function describe({ label, methods, throttle, nativeQuota }: GatewayLimit, traffic: Traffic): string {
  const { plan } = traffic;
  const caller =
    plan === ANONYMOUS_PLAN ? 'An anonymous caller' : plan ? `A caller on plan ${quote(plan)}` : 'A caller';
  const size = throttle ? ` (a burst of ${throttle.burstLimit}, then ${throttle.rateLimit} a second)` : '';
  const most = nativeQuota ? mostRequests(traffic, nativeQuota) : Infinity;
  const fix = throttle
    ? fixFor(throttle, traffic, methods.length === 1 ? (methods[0]?.key as string) : 'ANY /*')
    : `Remove it, since Limit.quota() does its work${most < Infinity ? `, or raise it to ${most}` : ''}.`;
  return `${caller} can reach ${label}${size} without passing its own limits. API Gateway turns such requests away after the authorizer has charged them to a quota. ${fix}`;
}

function fixFor({ burstLimit, rateLimit }: Throttle, traffic: Traffic, pattern: string): string {
  if (burstLimit === 0 || rateLimit === 0) return 'Raise the throttle above zero, or charge no quota on those routes.';
  const { plan, routes } = traffic;
  const prices = routes.flatMap(({ cost, queryCosts }) => [cost, ...Object.values(queryCosts)]);
  const cheapest = Math.min(...routes.map(({ cost }) => cost));
  const by = plan === ANONYMOUS_PLAN ? ', by: LimitBy.IP' : '';
  const burst = Math.max(1, Math.floor(burstLimit * ADVISED_SHARE));
  const bucket = (cost: number): string =>
    `Limit.tokenBucket({ capacity: ${burst * cost}, refill: ${Number((rateLimit * ADVISED_SHARE * cost).toPrecision(6))}${by} })`;
  // A rule's limits count requests, so they do for one method, and for costs that no bucket of tokens would suit.
  if (pattern !== 'ANY /*' || cheapest === 0 || Math.max(...prices) > burst * cheapest) {
    return `Add ${bucket(1)}, or a tighter one, to the "limits" of the rule ${quote(pattern)}, or raise the throttle.`;
  }
  const owner = plan === undefined || plan === ANONYMOUS_PLAN ? 'the limiter' : 'that plan';
  return `Add ${bucket(cheapest)}, or a tighter one, to the "limits" of ${owner}, or raise the throttle.`;
}
