import type { CfnResource } from 'aws-cdk-lib';
import { isRecord } from '../../core/json';
import { ANY_VERB, VERBS } from '../../core/routes/pattern';
import { quote } from '../../core/validate';
import { HEADER_SOURCE } from '../identities/definition';
import {
  type ApiMethod,
  type ExistingAuthorizer,
  type Integration,
  opaqueAuthorizer,
  REQUEST_HEADER,
  RESPONSE_HEADER,
  route,
  splitSources,
  withoutPrefix,
} from './api-method';
import { invocationUri } from './function-uri';
import { isDeployTime } from './template-reader';
import { overrideAt } from './template-writer';

export const AUTHORIZER_SCHEME = 'RateLimiter';
const KEY_SCHEME = 'RateLimiterUsageKey';
const INTEGRATION = 'x-amazon-apigateway-integration';

type Security = readonly Readonly<Record<string, readonly string[]>>[];

interface SecurityScheme {
  readonly type?: string;
  readonly name?: string;
  readonly 'x-amazon-apigateway-authtype'?: string;
  readonly 'x-amazon-apigateway-authorizer'?: {
    readonly type?: string;
    readonly authorizerUri?: string;
    readonly providerARNs?: readonly string[];
    readonly identitySource?: string;
    readonly identityValidationExpression?: string;
    readonly authorizerResultTtlInSeconds?: number | string;
  };
}

export interface OpenApiResponse {
  readonly statusCode?: string | number;
  readonly responseParameters?: Record<string, string>;
  readonly responseTemplates?: Record<string, string>;
}

interface Operation {
  readonly security?: Security;
  readonly responses?: Readonly<Record<string, { readonly $ref?: string }>>;
  readonly 'x-amazon-apigateway-auth'?: { readonly type?: string };
  readonly [INTEGRATION]?: {
    readonly type?: string;
    readonly uri?: string;
    readonly credentials?: string;
    readonly responseTransferMode?: string;
    readonly timeoutInMillis?: number;
    readonly responses?: Record<string, OpenApiResponse>;
  };
}

/** The parts of an OpenAPI 2 or 3 document that bear on authorization. */
export interface OpenApi {
  readonly swagger?: string;
  readonly paths?: Readonly<Record<string, Readonly<Record<string, Operation>>>>;
  readonly security?: Security;
  readonly securityDefinitions?: Readonly<Record<string, SecurityScheme>>;
  readonly components?: { readonly securitySchemes?: Readonly<Record<string, SecurityScheme>> };
  readonly 'x-amazon-apigateway-policy'?: unknown;
  readonly 'x-amazon-apigateway-api-key-source'?: string;
  readonly 'x-amazon-apigateway-gateway-responses'?: Readonly<Record<string, OpenApiResponse>>;
}

export function authorizerScheme(authorizerUri: string): object {
  return {
    type: 'apiKey',
    // What API Gateway asks for when an authorizer has no single identity source.
    name: 'Unused',
    in: 'header',
    'x-amazon-apigateway-authtype': 'custom',
    'x-amazon-apigateway-authorizer': { type: 'request', authorizerUri, authorizerResultTtlInSeconds: 0 },
  };
}

/** The operations of a definition that is written inline in the `RestApi` resource. */
export function openApiMethods(resource: CfnResource, document: OpenApi): ApiMethod[] {
  return Object.entries(document.paths ?? {}).flatMap(([path, item]) => {
    if (path.startsWith('x-')) return [];
    const unreadable = (): never => {
      throw new Error(
        `The path ${quote(path)} of the API's definition is a reference, or is not known until deployment, so it cannot be limited. Write it out in the definition.`,
      );
    };
    if (!isRecord(item) || isDeployTime(path) || '$ref' in item || 'Fn::Transform' in item) unreadable();
    return Object.entries(item).flatMap(([field, operation]): ApiMethod[] => {
      const verb =
        field === 'x-amazon-apigateway-any-method' ? ANY_VERB : VERBS.find((known) => known === field.toUpperCase());
      if (verb === undefined) return [];
      if (!isRecord(operation as unknown) || typeof operation.security === 'string') unreadable();
      return [{ ...route(verb, path), ...describe(resource, document, operation, ['Body', 'paths', path, field]) }];
    });
  });
}

function describe(
  resource: CfnResource,
  document: OpenApi,
  operation: Operation,
  at: readonly string[],
): Pick<ApiMethod, 'authorizer' | 'scopes' | 'apiKeyRequired' | 'definition'> {
  const schemes = document.components?.securitySchemes ?? document.securityDefinitions ?? {};
  const schemesAt = ['Body', ...(document.swagger ? ['securityDefinitions'] : ['components', 'securitySchemes'])];
  const requirements = (operation.security ?? document.security ?? []).flatMap((entry) => Object.entries(entry));
  const keys = requirements.filter(([name]) => isKeyScheme(schemes[name]));
  const authorizers = requirements.filter(([name]) => !isKeyScheme(schemes[name]));
  const usesIam = operation['x-amazon-apigateway-auth']?.type?.toUpperCase() === 'AWS_IAM';
  const names = [...new Set(authorizers.map(([name]) => name))];
  const [name] = names;
  const named = name === undefined ? undefined : existingAuthorizer(names.length > 1 ? {} : schemes[name]);

  return {
    authorizer: usesIam ? opaqueAuthorizer('AWS_IAM') : named,
    scopes: authorizers.flatMap(([, scopes]) => scopes),
    apiKeyRequired: keys.length > 0,
    definition: {
      resource,
      integration: integrationOf(resource, document, operation, at),
      authorizeWith: (authorizer, requireKey) => {
        const required = [AUTHORIZER_SCHEME, ...keys.map(([key]) => key)];
        overrideAt(resource, [...schemesAt, AUTHORIZER_SCHEME], authorizerScheme(authorizer.uri()));
        if (requireKey && keys.length === 0) {
          overrideAt(resource, [...schemesAt, KEY_SCHEME], { type: 'apiKey', name: 'x-api-key', in: 'header' });
          required.push(KEY_SCHEME);
        }
        overrideAt(resource, [...at, 'security'], [Object.fromEntries(required.map((scheme) => [scheme, []]))]);
        if (operation['x-amazon-apigateway-auth']) overrideAt(resource, [...at, 'x-amazon-apigateway-auth'], undefined);
      },
    },
  };
}

function isKeyScheme(scheme: SecurityScheme | undefined): boolean {
  return (
    scheme?.type === 'apiKey' &&
    scheme.name?.toLowerCase() === 'x-api-key' &&
    !scheme['x-amazon-apigateway-authorizer'] &&
    !scheme['x-amazon-apigateway-authtype']
  );
}

function existingAuthorizer(scheme: SecurityScheme = {}): ExistingAuthorizer {
  if (scheme['x-amazon-apigateway-authtype']?.toLowerCase() === 'awssigv4') return opaqueAuthorizer('AWS_IAM');
  const authorizer = scheme['x-amazon-apigateway-authorizer'];
  if (authorizer?.type === undefined) return opaqueAuthorizer('UNKNOWN');
  const type = authorizer.type.toUpperCase();
  return {
    type,
    uri: authorizer.authorizerUri,
    providerArns: Array.isArray(authorizer.providerARNs) ? authorizer.providerARNs : [],
    identitySources: type === 'REQUEST' ? splitSources(authorizer.identitySource) : [HEADER_SOURCE + scheme.name],
    validationRegex: authorizer.identityValidationExpression,
    cacheSeconds: authorizer.authorizerResultTtlInSeconds,
  };
}

function integrationOf(
  resource: CfnResource,
  document: OpenApi,
  operation: Operation,
  at: readonly string[],
): Integration {
  const integration = operation[INTEGRATION] ?? {};
  const headerDeclaration = document.swagger ? { type: 'string' } : { schema: { type: 'string' } };
  return {
    type: integration.type?.toUpperCase() ?? '',
    text: JSON.stringify(integration),
    uri: integration.uri,
    credentials: integration.credentials,
    streams: (integration.responseTransferMode?.toUpperCase() ?? 'BUFFERED') !== 'BUFFERED',
    timeoutMs: integration.timeoutInMillis,
    resource,
    pointAt: (arn) => overrideAt(resource, [...at, INTEGRATION, 'uri'], invocationUri(resource, arn)),
    mapRequestHeader: (name, source) =>
      overrideAt(resource, [...at, INTEGRATION, 'requestParameters', REQUEST_HEADER + name], source),
    responses: Object.entries(integration.responses ?? {}).map(([selector, response]) => {
      const statusCode = String(response.statusCode);
      return {
        headers: withoutPrefix(RESPONSE_HEADER, response.responseParameters),
        templates: response.responseTemplates ?? {},
        mapHeader: (name, source) => {
          const declared = operation.responses?.[statusCode];
          // A header can be declared neither in a missing response nor beside a reference.
          if (declared === undefined || declared.$ref !== undefined) return;
          const parameter = ['responseParameters', RESPONSE_HEADER + name];
          overrideAt(resource, [...at, INTEGRATION, 'responses', selector, ...parameter], source);
          overrideAt(resource, [...at, 'responses', statusCode, 'headers', name], headerDeclaration);
        },
      };
    }),
  };
}
