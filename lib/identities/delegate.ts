import type { Duration } from 'aws-cdk-lib';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import type { AuthorizerIdentity } from '../../core/policy';
import { checkFlags, quote, wholeNumber } from '../../core/validate';
import { describeAuthorizer, type ExistingAuthorizer } from '../inventory/api-method';
import { invokes } from '../inventory/function-uri';
import { isDeployTime, type TemplateReader } from '../inventory/template-reader';
import { listOf, notEmpty, requireResolved } from '../report';
import { HEADER_SOURCE, type IdentityDefinition, sameSet, validTenantPrefix } from './definition';

/** The kind of event that a Lambda authorizer expects. */
export enum AuthorizerEventType {
  /** One header's value, as `authorizationToken`. */
  TOKEN = 'TOKEN',
  /** The request's headers, query string, path and context. */
  REQUEST = 'REQUEST',
}

/** Options for `Identity.authorizer()`. */
export interface AuthorizerIdentityOptions {
  /**
   * The kind of event that the function expects.
   *
   * @default - that of the authorizer that this takes over from, else TOKEN
   */
  readonly eventType?: AuthorizerEventType;

  /**
   * What must be present in a request, and keys the cache, as `IdentitySource` spells it.
   *
   * @default - those of the authorizer that this takes over from, else the Authorization header
   */
  readonly identitySources?: string[];

  /**
   * A regular expression that a token must match before the function is called. Only for TOKEN events.
   *
   * It runs in JavaScript, so syntax that only Java has is an error.
   *
   * @default - that of the authorizer that this takes over from, else none
   */
  readonly validationRegex?: string;

  /**
   * How long the function's answer is reused, up to an hour. Every request is still counted.
   *
   * @default - that of the authorizer that this takes over from, else five minutes
   */
  readonly resultsCacheTtl?: Duration;

  /**
   * How long a request waits for the function before it gets 503, up to nine seconds.
   *
   * @default Duration.seconds(8)
   */
  readonly timeout?: Duration;

  /** The key of the function's context that names the tenant, or `principalId` if that differs for each tenant. */
  readonly tenantKey: string;

  /**
   * Put before each tenant id, such as `partner:`, so that no other identity's caller can be taken for these tenants.
   * Records, counters and backends all see the id with its prefix.
   *
   * @default - none
   */
  readonly tenantPrefix?: string;

  /**
   * The key of the function's context that names the user, or `principalId`. Backends get its value as `userId`.
   *
   * @default - `principalId`; it must be set where a limit counts by user
   */
  readonly userKey?: string;

  /**
   * Accept that a caller whom the function denies gets 401 and not 403, since the API's one denial response is the 429.
   *
   * @default false - an error at synth, unless only proxied methods have the identity
   */
  readonly denyAs401?: boolean;

  /**
   * The key of the function's context that names the plan, for tenants whose record names none.
   *
   * @default - the plan comes from the tenant's record, else `defaultPlan`
   */
  readonly planKey?: string;
}

const DEFAULT_CACHE_SECONDS = 300;
const MAX_CACHE_MS = 3_600_000;
/** Within the ten seconds of the limiter's own function, so that it can still report the failure. */
const [DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS] = [8000, 9000];
const IDENTITY_SOURCE = /^(method\.request\.(header|querystring|path)|stageVariables|context)\.\S+$/;

/** Java's escapes and classes that JavaScript reads as something else, without an error. Other escapes are skipped. */
const JAVA_ONLY = /\\[AZzGQEHhRVvXNPpae]|\\x\{|\[\^?\]|\[(?:\\.|[^\]\\])*?(?:&&|\[)|(\\.)/g;

export function delegateIdentity(handler: IFunction, options: AuthorizerIdentityOptions): IdentityDefinition {
  checkChoices(options ?? {});
  const tenantPrefix = validTenantPrefix(options.tenantPrefix);
  const timeoutMs = options.timeout?.toMilliseconds() ?? DEFAULT_TIMEOUT_MS;
  wholeNumber('The "timeout" of Identity.authorizer(), in milliseconds,', timeoutMs, 1, MAX_TIMEOUT_MS);
  return {
    kind: 'authorizer',
    bind: ({ existing, kept, takesOver, reader, countsUsers }) => {
      if (takesOver && !options.denyAs401) {
        throw new Error(
          'Under Identity.authorizer(), a caller whom the function denies gets 401 and no longer 403, because the API\'s one denial response is the 429. Set "denyAs401: true" to accept that, exempt those methods, or use Enforcement.PROXY.',
        );
      }
      const calls = ({ uri }: ExistingAuthorizer): boolean => invokes(uri, handler, reader);
      if (countsUsers && options.userKey === undefined) {
        throw new Error(
          'A limit counts by user under Identity.authorizer(), and many authorizers give all callers one "principalId". Set "userKey" to the key of the context that names the user, or to "principalId".',
        );
      }
      const model = [...existing, ...kept].find(calls) ?? replacedModel(existing, options);
      const policy: AuthorizerIdentity = {
        kind: 'authorizer',
        functionArn: handler.functionArn,
        eventType: options.eventType ?? eventTypeOf(model),
        identitySources: options.identitySources ??
          model?.identitySources.map((source) => reader.restore(source)) ?? [`${HEADER_SOURCE}Authorization`],
        validationRegex: options.validationRegex ?? (model?.validationRegex && reader.restore(model.validationRegex)),
        cacheMs:
          options.resultsCacheTtl?.toMilliseconds() ??
          shortestCacheMs(model && calls(model) ? [...existing, ...kept].filter(calls) : existing),
        timeoutMs,
        tenantPrefix,
        tenantKey: options.tenantKey,
        userKey: options.userKey ?? 'principalId',
        planKey: options.planKey,
      };
      if (takesOver) validate(policy, reader);
      return {
        policy,
        sources: [`${reader.text(handler.functionArn)} ${options.tenantKey}`],
        delegateArn: handler.functionArn,
        lacks: ({ authorizer: own }) =>
          own && (calls(own) || own.declaredType === 'CUSTOM')
            ? undefined
            : `a Lambda authorizer that calls ${handler.node.path}`,
        difference: (other) => {
          if (other.uri === undefined) return `it is not ${describeAuthorizer(other)}`;
          return calls(other) ? difference(policy, other, reader) : 'it calls another function';
        },
      };
    },
  };
}

function checkChoices({ tenantKey, userKey, planKey, denyAs401 }: Partial<AuthorizerIdentityOptions>): void {
  checkFlags({ denyAs401 });
  for (const [name, key] of Object.entries({ tenantKey, userKey, planKey })) {
    if (key !== undefined) notEmpty(`The "${name}" of Identity.authorizer()`, requireResolved(`"${name}"`, key));
  }
  if (tenantKey !== undefined) return;
  throw new Error(
    'Identity.authorizer() has no "tenantKey", and many authorizers give all callers one "principalId", and so one quota. Name the key of the function\'s context that holds the tenant, or "principalId" if that differs for each tenant.',
  );
}

/** The settings of the authorizers that another function takes over from, as far as they fit the options. */
function replacedModel(
  existing: readonly ExistingAuthorizer[],
  { eventType, identitySources }: AuthorizerIdentityOptions,
): ExistingAuthorizer | undefined {
  const models = existing
    .filter((other) => other.uri !== undefined || other.type === 'COGNITO_USER_POOLS')
    .filter((other) => eventType === undefined || eventTypeOf(other) === eventType)
    // A Cognito authorizer's expression is for the token's audience, not for the token.
    .map((other) => (other.uri === undefined ? { ...other, validationRegex: undefined } : other));
  const settingsOf = (other: ExistingAuthorizer): string =>
    [eventTypeOf(other), ...(identitySources ? [] : other.identitySources)].join().toLowerCase();
  if (new Set(models.map(settingsOf)).size > 1) {
    throw new Error(
      'Identity.authorizer() replaces authorizers whose events or identity sources differ. Set its "eventType" and "identitySources".',
    );
  }
  const [first] = models;
  return models.every(({ validationRegex }) => validationRegex === first?.validationRegex)
    ? first
    : first && { ...first, validationRegex: undefined };
}

function eventTypeOf(existing: ExistingAuthorizer | undefined): AuthorizerIdentity['eventType'] {
  return existing?.type === 'REQUEST' ? 'REQUEST' : 'TOKEN';
}

function shortestCacheMs(existing: readonly ExistingAuthorizer[]): number {
  return existing.length > 0 ? Math.min(...existing.map(cacheMsOf)) : cacheMsOf(undefined);
}

/** A lifetime that is unknown until deployment may be zero. */
function cacheMsOf(existing: ExistingAuthorizer | undefined): number {
  return Number(existing?.cacheSeconds ?? DEFAULT_CACHE_SECONDS) * 1000 || 0;
}

function difference(policy: AuthorizerIdentity, other: ExistingAuthorizer, reader: TemplateReader): string | undefined {
  const comparable = (source: string): string => (source.startsWith(HEADER_SOURCE) ? source.toLowerCase() : source);
  const sources = policy.identitySources.map((source) => reader.text(source));
  if (policy.eventType !== other.type) return `it sends ${policy.eventType} events, not ${other.type} events`;
  if (!sameSet(sources.map(comparable), other.identitySources.map(comparable))) {
    return `its identity sources are [${listOf(sources)}], not [${listOf(other.identitySources)}]`;
  }
  if (other.validationRegex !== undefined && reader.text(policy.validationRegex ?? '') !== other.validationRegex) {
    return `it does not check tokens against ${quote(other.validationRegex)}`;
  }
  if (policy.cacheMs > cacheMsOf(other)) return `it reuses answers for more than ${cacheMsOf(other) / 1000} seconds`;
  return undefined;
}

function validate(policy: AuthorizerIdentity, reader: TemplateReader): void {
  const { eventType, identitySources: sources, validationRegex, cacheMs } = policy;
  const refuse = (problem: string): never => {
    throw new Error(`Identity.authorizer() ${problem}`);
  };
  wholeNumber('The "resultsCacheTtl" of Identity.authorizer(), in milliseconds,', cacheMs, 0, MAX_CACHE_MS);
  const unknown = sources.find((source) => !IDENTITY_SOURCE.test(source));
  if (unknown !== undefined) {
    refuse(`has the identity source ${quote(unknown)}. Write it like IdentitySource.header('Authorization').`);
  }
  if (eventType === 'TOKEN' && !(sources.length === 1 && sources[0]?.startsWith(HEADER_SOURCE))) {
    refuse('sends TOKEN events, which carry one header. Give one header in "identitySources", or use REQUEST events.');
  }
  if (sources.length === 0 && cacheMs > 0) {
    refuse('would reuse one answer for every caller. Give "identitySources", or set "resultsCacheTtl" to zero.');
  }
  if (validationRegex === undefined) return;
  const [javaOnly] = [...reader.text(validationRegex).matchAll(JAVA_ONLY)].find(([, other]) => !other) ?? [];
  if (javaOnly !== undefined) {
    refuse(
      `runs the "validationRegex" ${quote(validationRegex)} in JavaScript, where Java's ${javaOnly} means something else. Rewrite it wherever it is set: "^" and "$" for "\\A" and "\\z", and plain classes such as "[A-Za-z0-9]".`,
    );
  }
  if (isDeployTime(reader.text(validationRegex))) return;
  if (eventType !== 'TOKEN') refuse('applies "validationRegex" only to TOKEN events. Remove it.');
  try {
    new RegExp(validationRegex);
  } catch {
    refuse(`cannot run ${quote(validationRegex)} as a JavaScript regular expression. Rewrite the "validationRegex".`);
  }
}
