import type { IConstruct } from 'constructs';
import { CONTEXT } from '../../core/http/context';
import type { GatewayApiKeyIdentity, Settings } from '../../core/policy';
import { covers, parsePattern, patternId } from '../../core/routes/pattern';
import { quote } from '../../core/validate';
import { type BoundIdentity, type IdentityDefinition, sameSet } from '../identities/definition';
import { type ApiMethod, describeAuthorizer, type ExistingAuthorizer } from '../inventory/api-method';
import type { TemplateReader } from '../inventory/template-reader';
import { failOn } from '../report';
import { type Coverage, type LimitedMethod, type RuleMatch, UNSEEN_METHODS } from './coverage';
import { tenantSourceProblems } from './tenant-sources';

/** How one limited method is authenticated once the limiter is attached. */
export interface AuthenticatedMethod {
  readonly method: ApiMethod;
  /** A proxied method keeps its own authorization. */
  readonly proxied: boolean;
  /** The authorizer that the limiter's replaces. */
  readonly replaced?: ExistingAuthorizer;
  readonly identities: readonly number[];
  readonly kinds: readonly IdentityDefinition['kind'][];
  readonly scopes: readonly string[];
}

export interface Authentication {
  readonly identities: readonly BoundIdentity[];
  readonly methods: readonly AuthenticatedMethod[];
  /** Stands for the methods that synth cannot see. Empty if there are none. */
  readonly unseen: readonly AuthenticatedMethod[];
}

interface AuthenticationInput {
  readonly scope: IConstruct;
  readonly reader: TemplateReader;
  readonly coverage: Coverage;
  readonly definitions: readonly IdentityDefinition[];
  readonly settings: Settings;
  readonly sharedTenantIds: boolean;
  readonly tenants: GatewayApiKeyIdentity['tenants'];
  readonly isOurs: (authorizer: ExistingAuthorizer) => boolean;
}

/** Binds the identities to the authorizers they take over from, and refuses whatever would change who gets in. */
export function authenticate(input: AuthenticationInput): Authentication {
  const { scope, reader, coverage, definitions, settings, tenants, isOurs } = input;
  const problems: string[] = [];
  const methods = coverage.limited.map((limited) => {
    const { method, matches, proxied } = limited;
    const identities = [...new Set(matches.map(({ route }) => route.identity))].sort((a, b) => a - b);
    const kinds = identities.flatMap((index) => definitions[index]?.kind ?? []);
    const replaced = !proxied && method.authorizer && !isOurs(method.authorizer) ? method.authorizer : undefined;
    const scopes = proxied ? method.scopes : scopesOf(limited, definitions, reader, problems);
    return { method, matches, proxied, replaced, identities, kinds, scopes };
  });

  const sharedLimits = [settings, ...Object.values(settings.plans)].flatMap(({ limits }) => Object.values(limits));
  const identities = definitions.map((definition, index) => {
    const served = methods.filter((method) => method.identities.includes(index));
    const existing = served.flatMap(({ replaced }) => replaced ?? []);
    const countsUsers = served
      .flatMap(({ matches }) => matches.filter(({ route }) => route.identity === index))
      .some(({ route }) =>
        [...sharedLimits, ...route.limits.map(({ limit }) => limit)].some(({ by }) => by === 'user'),
      );
    const scoped = served.some(({ scopes }) => scopes.length > 0);
    const kept = served.flatMap(({ method, proxied }) => (proxied && method.authorizer) || []);
    const takesOver = served.length > 0 ? served.some(({ proxied }) => !proxied) : settings.enforcement !== 'proxy';
    return definition.bind({ scope, reader, existing, kept, takesOver, tenants, scoped, countsUsers });
  });
  const inUse = identities.filter((_, index) => methods.some((method) => method.identities.includes(index)));
  problems.push(...tenantSourceProblems(inUse, input.sharedTenantIds));

  for (const { method, matches, proxied, replaced, kinds, scopes } of methods) {
    if (proxied) {
      problems.push(...matches.flatMap((match) => proxiedProblems(method, match, identities, input)));
      continue;
    }
    if (coverage.open && scopes.length > 0) {
      problems.push(
        'Scopes are kept for each method, and this app cannot see all the methods of the API. List the others in "externalMethods".',
      );
    }
    if (takesCognitoTokens({ replaced, kinds }) && method.definition?.integration.text.includes('authorizer.claims')) {
      problems.push(
        `The integration of ${quote(method.key)} reads $context.authorizer.claims, which only a Cognito authorizer fills. Read $context.authorizer.${CONTEXT.userId}, .${CONTEXT.tenantId} or .${CONTEXT.claims} instead, or exempt the method.`,
      );
    }
    if (!replaced) continue;
    for (const match of matches) {
      const identity = identities[match.route.identity];
      if (identity === undefined) continue;
      problems.push(
        ...(replacesAuthorizer(match)
          ? sweepProblems(method, identity, match)
          : takeoverProblems(method, replaced, identity, match)),
      );
    }
  }
  failOn(problems);
  const unseen = methods.filter(({ method }) => method === UNSEEN_METHODS);
  return { identities, methods: methods.filter((method) => !unseen.includes(method)), unseen };
}

/** The proxy leaves a method's authorization alone, so that must already be what the rules ask for. */
function proxiedProblems(
  method: ApiMethod,
  match: RuleMatch,
  identities: readonly BoundIdentity[],
  { reader, isOurs }: AuthenticationInput,
): string[] {
  const { key, authorizer } = method;
  const { policy, lacks } = identities[match.route.identity] as BoundIdentity;
  const missing = lacks?.(method);
  const scopes = match.rules.find(({ options }) => options.scopes)?.options.scopes?.map((name) => reader.text(name));
  const takesTokens = policy.kind === 'jwt' || policy.kind === 'cognito';
  return [
    missing &&
      `Behind the proxy, Identity.${policy.kind}() reads what API Gateway has verified, and ${quote(key)} lacks ${missing}. Give it that, give it a rule with another identity, or exempt it. The route of addUsageRoute() takes its authorizer in "routeAuthorizer" or "methodOptions".`,
    authorizer &&
      isOurs(authorizer) &&
      `${quote(key)} is proxied, but has the limiter's authorizer too, so it would be charged twice. Remove one of the two.`,
    authorizer &&
      replacesAuthorizer(match) &&
      `${quote(key)} is proxied, and the proxy never replaces an authorizer. Remove "replacesAuthorizer", and change the method itself.`,
    scopes &&
      (takesTokens || match.rules[0]?.options.scopes) &&
      !sameSet(scopes, method.scopes) &&
      `A rule gives ${quote(key)} scopes, which the proxy does not check. Set its "authorizationScopes" instead.`,
  ].filter((problem): problem is string => Boolean(problem));
}

/** Whether code behind the method may expect the claims where a Cognito authorizer puts them. */
export function takesCognitoTokens({ replaced, kinds }: Pick<AuthenticatedMethod, 'replaced' | 'kinds'>): boolean {
  return replaced?.type === 'COGNITO_USER_POOLS' || kinds.includes('cognito');
}

/** Whether the rule that chose the identity says that it replaces the authorizer. */
function replacesAuthorizer({ rules }: RuleMatch): boolean {
  return rules.find(({ identity }) => identity !== undefined)?.options.replacesAuthorizer === true;
}

/** Consent that a wildcard gave once must not open, or unscope, a whole method that is added below it later. */
function sweepProblems(method: ApiMethod, { policy }: BoundIdentity, { rules }: RuleMatch): string[] {
  const rule = rules.find(({ identity }) => identity !== undefined);
  const own = parsePattern(method.key);
  const loses = policy.kind === 'anonymous' ? 'its authorizer' : method.scopes.length > 0 && 'its scoped authorizer';
  if (!rule || !loses || rule.id === patternId(own) || !covers(rule.parsed, own)) return [];
  return [
    `Rule ${quote(rule.pattern)} would take ${loses} from the whole of ${quote(method.key)}. Give that method a rule of its own, with the "identity" that you mean.`,
  ];
}

function takeoverProblems(
  method: ApiMethod,
  existing: ExistingAuthorizer,
  { policy, difference }: BoundIdentity,
  { rules }: RuleMatch,
): string[] {
  const found = difference ? difference(existing) : 'it checks something else';
  if (found === undefined) return [];
  const reason = existing.type === 'UNKNOWN' ? 'synth cannot compare the two' : found;
  const rule = rules.find(({ identity }) => identity !== undefined);
  const source = `Identity.${policy.kind}() of ${rule ? `rule ${quote(rule.pattern)}` : 'the limiter'}`;
  const mapping = {
    COGNITO_USER_POOLS: 'Map it with a matching Identity.cognito(), or exempt the method.',
    TOKEN: 'Map it with a matching Identity.authorizer(), or exempt the method.',
    REQUEST: 'Map it with a matching Identity.authorizer(), or exempt the method.',
  }[existing.type];
  return [
    `${quote(method.key)} already has ${describeAuthorizer(existing)}, and ${source} would replace it with another check (${reason}). ${mapping ?? `Give it a rule with Enforcement.PROXY${existing.type === 'AWS_IAM' ? ' and Identity.iam()' : ''}, or exempt it.`} To change who gets in, use a rule with "identity" and "replacesAuthorizer: true".`,
  ];
}

function scopesOf(
  { method, matches }: LimitedMethod,
  definitions: readonly IdentityDefinition[],
  reader: TemplateReader,
  problems: string[],
): readonly string[] {
  const takesTokens = ({ route }: RuleMatch): boolean =>
    ['jwt', 'cognito'].includes(definitions[route.identity]?.kind ?? '');
  const choices = matches.flatMap((match) => {
    const rule = match.rules.find(({ options }) => options.scopes !== undefined);
    const identityRule = match.rules.find(({ identity }) => identity !== undefined);
    if (!takesTokens(match)) {
      // A narrower rule with another identity is a deliberate hole in a subtree that has scopes.
      const overruled = rule && identityRule && match.rules.indexOf(identityRule) < match.rules.indexOf(rule);
      if (rule && !overruled) {
        problems.push(
          `Rule ${quote(rule.pattern)} has "scopes", which only Identity.jwt() and Identity.cognito() check. Use one of them, or remove the scopes.`,
        );
      }
      return [];
    }
    const scopes = rule?.options.scopes?.map((name) => reader.text(name)) ?? method.scopes;
    if (
      method.authorizer?.type === 'COGNITO_USER_POOLS' &&
      !sameSet(scopes, method.scopes) &&
      !replacesAuthorizer(match)
    ) {
      problems.push(
        `Rule ${quote(rule?.pattern)} would change the scopes of ${quote(method.key)}. Change the method's "authorizationScopes" instead, or give the rule "identity" and "replacesAuthorizer: true".`,
      );
    }
    return [scopes];
  });
  const [scopes = []] = choices;
  if (method !== UNSEEN_METHODS && choices.some((other) => !sameSet(other, scopes))) {
    problems.push(
      `The rules give different scopes to parts of ${quote(method.key)}, but scopes apply to a whole method. Give that route a method of its own.`,
    );
  }
  return choices.find((choice) => choice.length > 0) ?? [];
}
