import { Token } from 'aws-cdk-lib';
import type { IdentityPolicy, Policy } from '../../core/policy';
import { overlaps, type Pattern, parsePattern } from '../../core/routes/pattern';
import { requestClasses } from '../../core/routes/request-classes';
import { mergeRules, parseRule } from '../../core/routes/route';
import { quote } from '../../core/validate';
import { digest } from '../digest';
import { HEADER_SOURCE } from '../identities/definition';
import { type DistributionRoute, distributionRoutes } from '../inventory/distributions';
import type { ApiInventory } from '../inventory/inventory';
import { isDeployTime } from '../inventory/template-reader';
import type { Authentication } from '../policy/authentication';
import type { WafOptions } from './waf';

interface CloudFrontContext {
  readonly policy: Policy;
  readonly authentication: Authentication;
  readonly waf?: WafOptions;
}

const VIEWER_ADDRESS = 'cloudfront-viewer-address';
const ACCEPT = 'or set "acceptCloudFrontSettings: true" on the limiter.';

/** Finds distributions of the app that hide a caller's address or credential from the limiter. */
export function cloudFrontProblems(inventory: ApiInventory, context: CloudFrontContext): string[] {
  const routes = distributionRoutes(inventory);
  const problems = routes.flatMap((route) => [
    ...addressProblems(route, context),
    ...credentialProblems(route, identitiesBehind(route, routes, inventory, context), context.policy),
  ]);
  return [...new Set(problems)];
}

function addressProblems(
  { distribution, addedHeaders, drops }: DistributionRoute,
  { policy, waf }: CloudFrontContext,
): string[] {
  const { path } = distribution.node;
  const { trustedProxy } = policy;
  const owners = [policy, ...Object.values(policy.plans), ...policy.rules];
  const countsAddresses = owners.some(({ limits = {} }) => Object.values(limits).some(({ by }) => by === 'ip'));
  const secretHeader = trustedProxy?.secret?.header;
  const sent = addedHeaders.get(secretHeader ?? '');
  const lacksSecret = secretHeader !== undefined && sent === undefined;
  const isPlain = sent !== undefined && !isDeployTime(sent) && !sent.includes('{{resolve:');
  const digests = trustedProxy?.secret?.sha256 ?? [];
  const isWrongSecret = isPlain && !digests.some((own) => Token.isUnresolved(own) || own === digest(sent, 64));
  return [
    countsAddresses &&
      !trustedProxy &&
      `Behind ${path}, a limit by IP would count CloudFront's addresses and not the callers'. Set "trustedProxy", ${ACCEPT}`,
    countsAddresses &&
      lacksSecret &&
      `${path} does not send ${quote(secretHeader)}, the "secretHeader" of "trustedProxy", so a limit by IP would count CloudFront's addresses. Add it to the origin's "customHeaders", ${ACCEPT}`,
    countsAddresses &&
      isWrongSecret &&
      `The ${quote(secretHeader)} that ${path} sends has none of the digests in "secretSha256", so a limit by IP would count CloudFront's addresses. Correct either, ${ACCEPT}`,
    countsAddresses &&
      trustedProxy?.header === VIEWER_ADDRESS &&
      drops(VIEWER_ADDRESS) &&
      `${path} does not add ${quote(VIEWER_ADDRESS)}, the "header" of "trustedProxy". Give each behavior OriginRequestPolicy.ALL_VIEWER_EXCEPT_HOST_HEADER, ${ACCEPT}`,
    waf !== undefined &&
      waf.webAcl?.scope !== 'CLOUDFRONT' &&
      `Behind ${path}, "waf" would count CloudFront's addresses and not the callers'. Give the distribution's web ACL as "webAcl", ${ACCEPT}`,
  ].filter((problem) => problem !== false);
}

function credentialProblems(route: DistributionRoute, reached: readonly number[], { identities }: Policy): string[] {
  const { distribution, pathPattern, addedHeaders, drops } = route;
  const behavior = pathPattern === undefined ? 'The default behavior' : `The behavior ${quote(pathPattern)}`;
  return identities
    .filter((_, index) => reached.includes(index))
    .flatMap(credentialHeaders)
    .filter((header) => drops(header) && !addedHeaders.has(header))
    .map(
      (header) =>
        `${behavior} of ${distribution.node.path} does not forward ${quote(header)}, so its callers would be refused. Give it OriginRequestPolicy.ALL_VIEWER_EXCEPT_HOST_HEADER and CachePolicy.CACHING_DISABLED, ${ACCEPT}`,
    );
}

/** The identities of the requests that take this behavior, which is the first of its distribution that they match. */
function identitiesBehind(
  route: DistributionRoute,
  routes: readonly DistributionRoute[],
  { methods }: ApiInventory,
  { policy, authentication }: CloudFrontContext,
): number[] {
  const behaviors = routes.flatMap((own) => {
    const parsed = own.distribution === route.distribution ? patternOf(own.pathPattern) : undefined;
    const isKnown = parsed !== undefined && methods.some(({ pattern }) => overlaps(pattern, parsed));
    return isKnown ? [{ route: own, parsed }] : [];
  });
  // A pattern that matches no method has the stage or a base path in it, or is rewritten on the way.
  const reachesAll = route.pathPattern !== undefined && !behaviors.some((own) => own.route === route);
  const rules = policy.rules.map(parseRule);
  const seen = requestClasses(methods, [...behaviors, ...rules]).flatMap(({ method, matching }) => {
    const taken = behaviors.find((own) => matching.includes(own))?.route.pathPattern;
    const isLimited = authentication.methods.some((own) => own.method.key === method.key);
    if (!isLimited || (!reachesAll && taken !== route.pathPattern)) return [];
    return mergeRules(
      rules.filter((rule) => matching.includes(rule)),
      policy,
    ).identity;
  });
  return [...seen, ...authentication.unseen.flatMap(({ identities }) => identities)];
}

/** Reads `/reports*` as `/reports` and all below it. Absent for a pattern with any other wildcard. */
function patternOf(pathPattern: string | undefined): Pattern | undefined {
  const [, path, rest] = /^\/?([\w./-]+)(\*)?$/.exec(pathPattern ?? '') ?? [];
  return path === undefined ? undefined : parsePattern(`ANY /${path}${rest ? '/*' : ''}`);
}

function credentialHeaders(identity: IdentityPolicy): string[] {
  if (identity.kind === 'gatewayApiKey') return ['x-api-key'];
  if (identity.kind !== 'authorizer') return 'header' in identity ? [identity.header] : [];
  return identity.identitySources
    .filter((source) => source.startsWith(HEADER_SOURCE))
    .map((source) => source.slice(HEADER_SOURCE.length).toLowerCase());
}
