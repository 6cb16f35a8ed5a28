import type { Duration, RemovalPolicy } from 'aws-cdk-lib';
import type { IRestApi } from 'aws-cdk-lib/aws-apigateway';
import type { IHttpApi } from 'aws-cdk-lib/aws-apigatewayv2';
import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import type { AuthorizerOptions, ProxyOptions } from './functions/function-options';
import type { WafOptions } from './gateway/waf';
import type { Identity } from './identity';
import type { Limit } from './limit';
import type { MetricsOptions } from './monitoring/options';
import type { TrustedProxyOptions } from './policy/trusted-proxy';
import type { CounterStore } from './stores/counter-store';
import type { Throttle } from './throttling/throttle';
import type { UsagePlanOptions } from './throttling/usage-plan-set';

/** Where a method's requests are limited. */
export enum Enforcement {
  /** A Lambda authorizer takes over the method's authentication. It works with any integration of a REST API. */
  AUTHORIZER = 'authorizer',
  /**
   * A function of the limiter's stands between API Gateway and the method's Lambda function, and sees its answer. The
   * method keeps its own authorization. It is billed while the backend runs.
   */
  PROXY = 'proxy',
}

/** What a route answers while its counters cannot be reached. Authentication never fails open. */
export enum FailureMode {
  /** Each instance decides alone, from a cautious share of the limit. */
  OPEN = 'open',
  /** 503, with `Retry-After`. */
  CLOSED = 'closed',
}

/** A family of response headers that describe the limit. */
export enum HeaderStyle {
  /** `RateLimit-Limit`, `-Remaining`, `-Reset` (seconds) and `-Policy`, from draft-ietf-httpapi-ratelimit-headers-06. */
  DRAFT_06 = 'draft-06',
  /** `X-RateLimit-Limit`, `-Remaining` and `-Reset` (Unix time). */
  X_RATELIMIT = 'x-ratelimit',
  /** The structured `RateLimit` and `RateLimit-Policy` of draft-ietf-httpapi-ratelimit-headers-10. */
  DRAFT_10 = 'draft-10',
  /**
   * The structured fields of draft 12, in which `RateLimit` has `a` and `w` for draft 10's `r` and `t`.
   *
   * It follows reports of that draft, and not its text. Choose this or `DRAFT_10`.
   */
  DRAFT_12 = 'draft-12',
}

/** What a tier of tenants may use. */
export interface Plan extends UsagePlanOptions {
  /**
   * The plan's limits, by the name that callers see in a 429. Each is charged the route's cost.
   *
   * @default - no limits besides the limiter's and the rules'
   */
  readonly limits?: Record<string, Limit>;
}

/** What differs on some routes. Each field comes from the most specific matching rule that sets it. */
export interface RuleOptions {
  /**
   * The tokens that a request takes from the limiter's and the plan's limits. At 0, it is still authenticated.
   *
   * @default - that of a less specific rule, else `defaultCost`
   */
  readonly cost?: number;

  /**
   * What a request reserves for the limits that have a `unit`, such as `{ tokens: 1000 }`. Reserve a typical amount:
   * a connected function, or a backend behind the proxy, settles the true one.
   *
   * @default - those of a less specific rule, else none
   */
  readonly units?: Record<string, number>;

  /**
   * Higher costs by query parameter, written `name` or `name=value`. The highest match wins.
   *
   * @default - those of a less specific rule, else none
   */
  readonly queryCosts?: Record<string, number>;

  /**
   * Limits that count the requests matching this rule, whatever they cost, or else their `unit`. They add to those of less specific rules,
   * and replace any of the same name.
   *
   * @default - none of its own
   */
  readonly limits?: Record<string, Limit>;

  /**
   * How callers are authenticated.
   *
   * @default - that of a less specific rule, else the limiter's
   */
  readonly identity?: Identity;

  /**
   * Let this rule's `identity` replace an existing authorizer that checks something else. That changes who gets in.
   *
   * @default false
   */
  readonly replacesAuthorizer?: boolean;

  /**
   * OAuth scopes of which a token needs one. They apply to whole methods, under a JWT or Cognito identity.
   *
   * @default - those of a less specific rule, else the method's own
   */
  readonly scopes?: string[];

  /**
   * What to answer while the counters cannot be reached.
   *
   * @default - that of a less specific rule, else the limiter's
   */
  readonly onStoreFailure?: FailureMode;

  /**
   * API Gateway's stage throttle for each matching method, for all callers together.
   *
   * @default - that of a less specific rule, else `stageThrottle`
   */
  readonly throttle?: Throttle;

  /**
   * Where the matching methods are limited. It applies to whole methods.
   *
   * @default - that of a less specific rule, else the limiter's
   */
  readonly enforcement?: Enforcement;

  /**
   * The statuses for which the proxy gives quotas back, if the backend reports no amount.
   *
   * @default - those of a less specific rule, else the limiter's
   */
  readonly refundStatuses?: number[];
}

/** Properties of a `RateLimiter`. */
export interface RateLimiterProps {
  /**
   * The REST API to protect. Methods added to it later are protected too.
   *
   * @default - `httpApi`; without either, only the functions passed to `connect()` enforce the limits
   */
  readonly api?: IRestApi;

  /**
   * The HTTP API to protect, in place of `api`. Its routes are limited by the proxy, and so are those added later.
   *
   * @default - none
   */
  readonly httpApi?: IHttpApi;

  /**
   * Where methods are limited, unless their rules say otherwise.
   *
   * @default - AUTHORIZER for `api`, and PROXY for `httpApi`
   */
  readonly enforcement?: Enforcement;

  /**
   * The statuses for which the proxy gives quotas back, if the backend reports no amount. Rate limits keep their charge,
   * and so does a request that timed out. An empty list refunds no answer.
   *
   * @default - every status from 500 on
   */
  readonly refundStatuses?: number[];

  /**
   * Give a REST API back its own gateway responses. Set this when its last method moves from the authorizer to the proxy:
   * CloudFormation keeps the authorizer's responses, and they would go on turning every 403 into a 429.
   *
   * @default false
   */
  readonly restoreResponses?: boolean;

  /**
   * How callers are authenticated, on every route whose rules do not say otherwise.
   *
   * @default - none; it is required with an API
   */
  readonly identity?: Identity;

  /**
   * Limits on every request, by name. Each is charged the route's cost. Those by IP also count failed authentication.
   *
   * @default - none
   */
  readonly limits?: Record<string, Limit>;

  /**
   * The tiers of tenants, by name.
   *
   * @default - no plans
   */
  readonly plans?: Record<string, Plan>;

  /**
   * The plan of a tenant whose record and token name none, or an unknown one.
   *
   * @default - the only plan; required when there are several
   */
  readonly defaultPlan?: string;

  /**
   * The cost of a request that no rule prices.
   *
   * @default 1
   */
  readonly defaultCost?: number;

  /**
   * API Gateway's stage throttle. It applies to each method separately, exempt ones included.
   *
   * Throttles merge with the stage's own method settings. It is an error to loosen one that the stage already sets.
   *
   * @default - the stage's own settings
   */
  readonly stageThrottle?: Throttle;

  /**
   * API Gateway's throttle on all anonymous requests together, through a usage plan of their own.
   *
   * @default - none
   */
  readonly anonymousThrottle?: Throttle;

  /**
   * Make the limited methods require the plans' pooled keys, which puts the plans' throttles in force.
   *
   * New keys take minutes to work, and until then such methods answer 403. Set this in the first deployment of a new
   * API, and in the second of a live one.
   *
   * @default - none; it must be set once a plan has a `throttle`, or there is an `anonymousThrottle`
   */
  readonly requireUsagePlanKey?: boolean;

  /**
   * A WAF rule that limits each IP address before the authorizer runs.
   *
   * @default - none
   */
  readonly waf?: WafOptions;

  /**
   * What to answer while the store of the counters is down. A store that is set up wrongly always gives 503.
   *
   * @default - CLOSED for requests under a sliding log, a limit with a block, or a rule's own limit on an anonymous
   * route; else OPEN
   */
  readonly onStoreFailure?: FailureMode;

  /**
   * What to answer while the table is down, to an authenticated caller whose tenant's record the instance does not
   * have. OPEN serves it on the plan that its credential claims, even if the tenant is disabled. It never applies to
   * `Identity.apiKey()`.
   *
   * @default FailureMode.CLOSED
   */
  readonly onRecordFailure?: FailureMode;

  /**
   * How long one decision may wait for the table, up to five seconds.
   *
   * @default Duration.millis(500)
   */
  readonly storeTimeout?: Duration;

  /**
   * How long an instance trusts a key's or a tenant's record, up to an hour. A revoked key works for that long.
   *
   * @default Duration.seconds(30)
   */
  readonly recordCacheTtl?: Duration;

  /**
   * Count and report what would be refused, but let no limit, throttle or WAF rule of this limiter refuse anything.
   * Callers are still authenticated.
   *
   * @default false
   */
  readonly shadow?: boolean;

  /**
   * Set to false to give the API back its own authorizers, integrations and responses. Deploy that before deleting the limiter.
   *
   * @default true
   */
  readonly attached?: boolean;

  /**
   * Accept that the API's other denials, from IAM, a resource policy or an exempt method's authorizer, become 429 too.
   * API Gateway has one response for all of them.
   *
   * Their `code` and `limit` are empty, and their `retry_after_seconds` is 0. To keep that body valid JSON, every
   * `retry_after_seconds` is then written with an exponent: 7 is `70e-1`. Clients that need an integer read
   * `Retry-After`.
   *
   * @default false - an API with other denials is an error
   */
  readonly otherDenialsAs429?: boolean;

  /**
   * Declare that several issuers, user pools, authorizers or kinds of key name the same tenants: the same id is the same
   * tenant in all of them, so each of them is trusted to speak for any tenant.
   *
   * @default false - several sources of tenant ids are an error, unless `tenantPrefix` keeps them apart
   */
  readonly sharedTenantIds?: boolean;

  /**
   * Confirm that handlers and logs read a Cognito token's claims from `authorizer.jwtClaims`, since the limiter cannot
   * fill `authorizer.claims`.
   *
   * @default false - a Cognito token in front of something that may read its claims is an error
   */
  readonly acceptMovedClaims?: boolean;

  /**
   * Accept that the stage writes callers' credentials to its logs, by data tracing or in its access log.
   *
   * @default false - such a stage is an error
   */
  readonly acceptCredentialsInLogs?: boolean;

  /**
   * Accept that with `attached: false`, methods that have no authorizer of their own are open to anyone.
   *
   * @default false - such a method is an error
   */
  readonly acceptUnauthenticatedMethods?: boolean;

  /**
   * Accept that methods which synth cannot see are neither limited nor authenticated by the limiter until you attach
   * its authorizer to them yourself.
   *
   * @default false - an API that may have such methods is an error
   */
  readonly acceptManualSteps?: boolean;

  /**
   * Accept that a stage or its canary serves a deployment that this app does not make. Its requests are limited only if
   * that deployment was made with the limiter attached.
   *
   * @default false - such a stage is an error
   */
  readonly acceptPinnedStages?: boolean;

  /**
   * Accept that a CloudFront distribution of this app seems to hide callers' addresses or credentials from the limiter,
   * as when an edge function sets the headers.
   *
   * @default false - such a distribution is an error
   */
  readonly acceptCloudFrontSettings?: boolean;

  /**
   * The methods that you attach `authorizer` to yourself, spelled as the API does: `GET /orders/{id}`. For an imported
   * API, or a definition in a file. Rules are then checked against them, and any other method gets 503.
   *
   * @default - rules of such an API are not checked against its methods
   */
  readonly externalMethods?: string[];

  /**
   * The limit headers to send.
   *
   * @default [HeaderStyle.DRAFT_06, HeaderStyle.X_RATELIMIT]
   */
  readonly headerStyles?: HeaderStyle[];

  /**
   * The body of the limiter's 429, as an API Gateway response template of JSON.
   *
   * It can read `$context.authorizer.rateLimitName`, `rateLimitUnit`, `rateLimitCode`, `rateLimitMessage` and
   * `rateLimitRetryAfter`.
   *
   * @default - an `error` object with `code`, `message`, `limit`, `retry_after_seconds` and `request_id`
   */
  readonly refusalBody?: string;

  /**
   * The origins whose scripts may read a 401, 429 or 503. With several, every request's origin is echoed, because a
   * gateway response cannot choose.
   *
   * @default - those of the root resource's preflight
   */
  readonly corsOrigins?: string[];

  /**
   * Let scripts read those answers to requests made with cookies.
   *
   * @default - as the root resource's preflight if there is one origin, else false
   */
  readonly corsAllowCredentials?: boolean;

  /**
   * The proxy, such as CloudFront, whose forwarded header gives the caller's address.
   *
   * @default - forwarded headers are ignored
   */
  readonly trustedProxy?: TrustedProxyOptions;

  /**
   * How many leading bits of an IPv6 address name one caller.
   *
   * @default 64
   */
  readonly ipv6PrefixLength?: number;

  /**
   * Your own table, in any stack. It needs the string partition key `pk`, no sort key, and time to live on `ttl`.
   *
   * @default - a new on-demand table with point-in-time recovery
   */
  readonly table?: ITable;

  /**
   * Keeps the counters elsewhere, such as in Redis. Moving to or from Redis starts every counter afresh.
   *
   * @default - in the table
   */
  readonly counterStore?: CounterStore;

  /**
   * What becomes of the new table, and so of the tenants and their keys, when the limiter is deleted.
   *
   * @default RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE
   */
  readonly removalPolicy?: RemovalPolicy;

  /**
   * Names this limiter's items. Limiters with the same table and prefix share tenants, keys and counters.
   *
   * @default "default"
   */
  readonly keyPrefix?: string;

  /**
   * What the limiter reports to CloudWatch.
   *
   * @default - totals without breakdowns, gathered for ten seconds
   */
  readonly metrics?: MetricsOptions;

  /**
   * Settings of the authorizer's function.
   *
   * @default - see `AuthorizerOptions`
   */
  readonly authorizerOptions?: AuthorizerOptions;

  /**
   * Settings of each proxy's function.
   *
   * @default - see `ProxyOptions`
   */
  readonly proxyOptions?: ProxyOptions;
}
