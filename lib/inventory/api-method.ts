import type { CfnResource } from 'aws-cdk-lib';
import { ANY_VERB, DEFAULT_ROUTE, type Pattern, parsePattern, VERBS } from '../../core/routes/pattern';

/** How a method was authorized before the limiter came. Its strings are as a `TemplateReader` reads them. */
export interface ExistingAuthorizer {
  /** `TOKEN`, `REQUEST`, `COGNITO_USER_POOLS`, `JWT` or `AWS_IAM`; `UNKNOWN` where no authorizer is visible. */
  readonly type: string;
  /** For `UNKNOWN`: the method's authorization type, such as `CUSTOM`. */
  readonly declaredType?: string;
  readonly uri?: string;
  readonly providerArns: readonly string[];
  readonly identitySources: readonly string[];
  readonly validationRegex?: string;
  readonly cacheSeconds?: number | string;
  readonly issuer?: string;
  readonly audiences?: readonly string[];
}

interface IntegrationResponse {
  readonly headers: Readonly<Record<string, string>>;
  readonly templates: Readonly<Record<string, string>>;
  /** Maps a header of this response, and declares it in the method's response. */
  readonly mapHeader: (name: string, source: string) => void;
}

export interface Integration {
  /** In upper case, such as `AWS_PROXY`. */
  readonly type: string;
  /** The whole integration as JSON, for searching its mappings and templates. */
  readonly text: string;
  readonly responses: readonly IntegrationResponse[];
  /** Absent on an HTTP API. */
  readonly mapRequestHeader?: (name: string, source: string) => void;
  readonly uri?: string;
  /** The role with which API Gateway calls the backend. */
  readonly credentials?: string;
  readonly streams?: boolean;
  readonly timeoutMs?: number | string;
  /** The resource that holds it. */
  readonly resource: CfnResource;
  /** Has it invoke another function. */
  readonly pointAt: (functionArn: string) => void;
}

interface MethodRoute {
  /** `VERB /resource/{path}`, as the API spells it. */
  readonly key: string;
  readonly verb: string;
  readonly path: string;
  readonly pattern: Pattern;
}

/** One method of the API, from a `Method` resource, an OpenAPI operation, or `externalMethods`. */
export interface ApiMethod extends MethodRoute {
  readonly authorizer?: ExistingAuthorizer;
  readonly scopes: readonly string[];
  readonly apiKeyRequired: boolean;
  /** Absent for a method that is defined outside the app, and so cannot be changed. */
  readonly definition?: MethodDefinition;
}

export interface MethodDefinition {
  readonly resource: CfnResource;
  readonly integration: Integration;
  /** Replaces the method's authorizer and scopes with the limiter's authorizer. Absent on an HTTP API. */
  readonly authorizeWith?: (authorizer: AuthorizerHandles, requireKey: boolean) => void;
}

/** The ways to name the limiter's authorizer. */
export interface AuthorizerHandles {
  readonly id: () => string;
  readonly uri: () => string;
}

export const RESPONSE_HEADER = 'method.response.header.';
export const REQUEST_HEADER = 'integration.request.header.';

export function route(verb: string, path: string): MethodRoute {
  const key = `${verb.toUpperCase()} ${path}`;
  return { key, verb: verb.toUpperCase(), path, pattern: parsePattern(key) };
}

/** An HTTP API's route, by its key. */
export function routeByKey(key: string): MethodRoute {
  if (key === DEFAULT_ROUTE) return { key, verb: ANY_VERB, path: key, pattern: parsePattern(key) };
  return route(parsePattern(key).verb, key.slice(key.indexOf('/')));
}

export function verbsOf({ verb }: MethodRoute): readonly string[] {
  return verb === ANY_VERB ? VERBS : [verb];
}

/** Browsers send a preflight without credentials, so one that asks for none stays free. */
export function isPreflight({ verb, authorizer, apiKeyRequired }: ApiMethod): boolean {
  return verb === 'OPTIONS' && authorizer === undefined && !apiKeyRequired;
}

export function opaqueAuthorizer(type: string): ExistingAuthorizer {
  const kind = type === 'AWS_IAM' ? { type } : { type: 'UNKNOWN', declaredType: type };
  return { ...kind, providerArns: [], identitySources: [] };
}

export function describeAuthorizer({ type }: ExistingAuthorizer): string {
  if (type === 'AWS_IAM') return 'IAM authorization';
  if (type === 'COGNITO_USER_POOLS') return 'a Cognito authorizer';
  if (type === 'JWT') return 'a JWT authorizer';
  return type === 'TOKEN' || type === 'REQUEST'
    ? 'a Lambda authorizer'
    : 'an authorizer defined outside this app, or chosen at deployment';
}

export function splitSources(identitySource: string | undefined): string[] {
  return (identitySource ?? '')
    .split(',')
    .map((source) => source.trim())
    .filter((source) => source !== '');
}

/** The entries whose keys start with `prefix`, without it. */
export function withoutPrefix(prefix: string, map: Readonly<Record<string, string>> = {}): Record<string, string> {
  const entries = Object.entries(map).filter(([key]) => key.startsWith(prefix));
  return Object.fromEntries(entries.map(([key, value]) => [key.slice(prefix.length), value]));
}

/** CloudFormation also takes a boolean as a string, or from a condition; only a certain "no" counts as one. */
export function mayBeTrue(value: boolean | string | undefined): boolean {
  return value !== undefined && String(value) !== 'false';
}
