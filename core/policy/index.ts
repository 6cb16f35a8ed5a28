import type { Limit } from '../algorithms';
import type { Units } from '../algorithms/units';
import type { Subject } from '../subjects';
import type { MetricsPolicy } from './metrics';
import type { ProxyPolicy } from './proxy';

export { SUBJECTS, type Subject } from '../subjects';

/** The file, beside the bundle of the authorizer or a proxy, into which the construct compiles its props. */
export const POLICY_FILE = 'policy.json';
export const TABLE_NAME_VARIABLE = 'RATE_LIMITER_TABLE';

/**
 * Stands in the policy file for a string that is known only at deployment, and names the environment variable that
 * holds it. Any string value of the policy may be written this way. The name is a digest of the value's meaning, so
 * that during an update, code of either age finds its own value or none.
 */
export interface DeployTimeValue {
  readonly $env: string;
}

export const FAILURE_MODES = ['open', 'closed'] as const;
export type FailureMode = (typeof FAILURE_MODES)[number];

export const ENFORCEMENTS = ['authorizer', 'proxy'] as const;
export type Enforcement = (typeof ENFORCEMENTS)[number];

export type PolicyLimit = Limit & { readonly by: Subject };
/** Limits by name. Names of limits and plans match `NAME_PATTERN`. */
export type PolicyLimits = Readonly<Record<string, PolicyLimit>>;

/** Names are substituted into JSON and headers by API Gateway, which escapes nothing. */
export const NAME_PATTERN = /^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$/;

export interface ApiKeyIdentity {
  readonly kind: 'apiKey';
  /** Lower case. */
  readonly header: string;
}

export interface TenantSource {
  /** Put before each tenant id that this identity names. */
  readonly tenantPrefix?: string;
}

export interface TokenClaims extends TenantSource {
  /** Lower case. The value is the token, with or without `Bearer`. */
  readonly header: string;
  readonly tenantClaim: string;
  readonly userClaim: string;
  readonly planClaim?: string;
}

export interface JwtIdentity extends TokenClaims {
  readonly kind: 'jwt';
  readonly issuer: string;
  readonly audiences: readonly string[];
  /** Absent: the issuer's OpenID configuration names it. */
  readonly jwksUri?: string;
}

export interface CognitoIdentity extends TokenClaims {
  readonly kind: 'cognito';
  readonly userPoolIds: readonly string[];
  /** Absent: any client of the pools, as with a Cognito authorizer. */
  readonly clientIds?: readonly string[];
  /** Replaces the pools' own key endpoints, for a mirror or a local run. */
  readonly jwksUri?: string;
}

export interface AuthorizerIdentity extends TenantSource {
  readonly kind: 'authorizer';
  readonly functionArn: string;
  readonly eventType: 'TOKEN' | 'REQUEST';
  /** As API Gateway spells them: `method.request.header.Authorization`, `context.identity.sourceIp`. */
  readonly identitySources: readonly string[];
  readonly validationRegex?: string;
  readonly cacheMs: number;
  readonly timeoutMs: number;
  /** Keys of the delegate's context, or `principalId`. */
  readonly tenantKey: string;
  readonly userKey: string;
  readonly planKey?: string;
}

export interface GatewayApiKeyIdentity {
  readonly kind: 'gatewayApiKey';
  /** From `addTenant`. Any other key of the API is a tenant of its own, named by the key's id. */
  readonly tenants: readonly { readonly keyId: string; readonly tenantId: string; readonly plan: string }[];
}

export const IAM_TENANTS = ['account', 'role'] as const;

export interface IamIdentity extends TenantSource {
  readonly kind: 'iam';
  readonly tenant: (typeof IAM_TENANTS)[number];
}

interface AnonymousIdentity {
  readonly kind: 'anonymous';
}

export type IdentityPolicy =
  | ApiKeyIdentity
  | JwtIdentity
  | CognitoIdentity
  | AuthorizerIdentity
  | GatewayApiKeyIdentity
  | IamIdentity
  | AnonymousIdentity;

/** What each identity is called in `explain`, and the subjects that it can name. */
export const IDENTITY_TRAITS: Readonly<
  Record<IdentityPolicy['kind'], { label: string; subjects: readonly Subject[] }>
> = {
  apiKey: { label: 'API key', subjects: ['tenant', 'user', 'key', 'ip', 'service'] },
  gatewayApiKey: { label: 'API Gateway key', subjects: ['tenant', 'user', 'key', 'ip', 'service'] },
  jwt: { label: 'JWT', subjects: ['tenant', 'user', 'ip', 'service'] },
  cognito: { label: 'Cognito', subjects: ['tenant', 'user', 'ip', 'service'] },
  authorizer: { label: 'own authorizer', subjects: ['tenant', 'user', 'ip', 'service'] },
  iam: { label: 'IAM', subjects: ['tenant', 'user', 'ip', 'service'] },
  anonymous: { label: 'anonymous', subjects: ['ip', 'service'] },
};

export interface TrustedProxy {
  /** The header to which the proxy appends its caller's address. Lower case. */
  readonly header: string;
  /** How many trusted proxies append to it. */
  readonly hops: number;
  /** The proxy proves itself by its source address, by a secret header, or by both. */
  readonly cidrs?: readonly string[];
  readonly secret?: { readonly header: string; readonly sha256: readonly string[] };
}

export interface RulePolicy {
  readonly pattern: string;
  readonly cost?: number;
  readonly units?: Units;
  /** Set if the route meets only this rule's limits. */
  readonly standsAlone?: boolean;
  /** By query parameter, as `name` or `name=value`. The highest match replaces `cost`, and never lowers it. */
  readonly queryCosts?: Readonly<Record<string, number>>;
  /** An index into `Policy.identities`. */
  readonly identity?: number;
  readonly onStoreFailure?: FailureMode;
  readonly limits?: PolicyLimits;
  readonly enforcement?: Enforcement;
  readonly refundStatuses?: readonly number[];
}

export interface MethodPolicy {
  /** A token needs one of them. With scopes, Cognito takes an access token; without, an ID token. */
  readonly scopes?: readonly string[];
  /**
   * The identities that synth approved for this method, as indexes into `Policy.identities`. A path such as
   * `/%6cogin` can reach `/{proxy+}` and yet match the rule of `/login`; it must not get that rule's identity.
   * Absent: any.
   */
  readonly identities?: readonly number[];
  /** Set for an HTTP proxy, whose backend gets the context in headers. */
  readonly forwardsHeaders?: boolean;
}

interface PlanPolicy {
  readonly limits: PolicyLimits;
  /** The plan's pooled key, returned as `usageIdentifierKey`. It is no credential. */
  readonly usageKey?: string;
}

export const HEADER_STYLES = ['draft-06', 'x-ratelimit', 'draft-10', 'draft-12'] as const;
export type HeaderStyle = (typeof HEADER_STYLES)[number];

/** The settings of a counter store, as JSON. Each kind extends this with its own. */
export interface StorePolicy {
  readonly kind: string;
}

export interface Policy {
  readonly version: 1;
  /** Matches `NAME_PATTERN`. Limiters with the same prefix and table share tenants, keys and counters. */
  readonly keyPrefix: string;
  /** The first is the API's own. */
  readonly identities: readonly IdentityPolicy[];
  /** Charged the route's cost on every route. An anonymous route skips those by tenant, user and key. */
  readonly limits: PolicyLimits;
  readonly plans: Readonly<Record<string, PlanPolicy>>;
  readonly defaultPlan?: string;
  readonly anonymousUsageKey?: string;
  readonly defaultCost: number;
  readonly rules: readonly RulePolicy[];
  /**
   * The limited methods, by `VERB /resource/{path}` as the API spells them. A request for any other
   * gets 503. Absent where synth cannot see the methods.
   */
  readonly methods?: Readonly<Record<string, MethodPolicy>>;
  /** Absent: the counters are in the limiter's table. */
  readonly store?: StorePolicy;
  /** The table of tenants and keys. Absent: the limiter's own. */
  readonly recordTableName?: string;
  /** Absent: `failureModeFor` decides for each request. */
  readonly onStoreFailure?: FailureMode;
  /** For a tenant that a credential names, while its record is unknown and cannot be read. Absent: closed. */
  readonly onRecordFailure?: FailureMode;
  readonly storeTimeoutMs: number;
  /** How long an instance trusts a key's or a tenant's record. */
  readonly recordCacheMs: number;
  readonly shadow: boolean;
  readonly headerStyles: readonly HeaderStyle[];
  readonly ipv6PrefixLength: number;
  readonly trustedProxy?: TrustedProxy;
  /** The percentages of a quota at which an event is sent. */
  readonly thresholds?: readonly number[];
  /** Whether any function is connected, and so needs an admission that lists the charges. */
  readonly connected?: boolean;
  /** Names the limiter in metrics. Absent: the authorizer function's name does. */
  readonly serviceName?: string;
  /** Absent: nothing is reported. */
  readonly metrics?: MetricsPolicy;
  /** Absent: the authorizer. */
  readonly enforcement?: Enforcement;
  /** The statuses for which a proxy gives quotas back. Absent: every 5xx. */
  readonly refundStatuses?: readonly number[];
  /** Set if the API is an HTTP API. */
  readonly isHttpApi?: boolean;
  /** Set if there are proxies. It tells the tools which functions belong to one limiter. */
  readonly limiterPath?: string;
  /** Set in a proxy's own file. */
  readonly proxy?: ProxyPolicy;
}

export const POLICY_DEFAULTS = {
  keyPrefix: 'default',
  defaultCost: 1,
  storeTimeoutMs: 500,
  recordCacheMs: 30_000,
  shadow: false,
  headerStyles: ['draft-06', 'x-ratelimit'],
  ipv6PrefixLength: 64,
} as const satisfies Partial<Policy>;

/** The part of the policy that follows from the props alone. */
export type Settings = Omit<Policy, 'identities' | 'rules' | 'methods' | 'anonymousUsageKey' | 'limiterPath' | 'proxy'>;
