import type { CfnResource } from 'aws-cdk-lib';
import {
  type ApiMethod,
  type ExistingAuthorizer,
  type Integration,
  mayBeTrue,
  opaqueAuthorizer,
  REQUEST_HEADER,
  RESPONSE_HEADER,
  route,
  splitSources,
  withoutPrefix,
} from './api-method';
import { invocationUri } from './function-uri';
import { isDeployTime, type TemplateReader } from './template-reader';
import { overrideAt, setProperty } from './template-writer';

interface MethodProperties {
  readonly RestApiId: string;
  readonly ResourceId: string;
  readonly HttpMethod: string;
  readonly AuthorizationType?: string;
  readonly AuthorizerId?: string;
  readonly AuthorizationScopes?: readonly string[] | string;
  readonly ApiKeyRequired?: boolean | string;
  readonly MethodResponses?: readonly { readonly StatusCode: string }[];
  readonly Integration?: {
    readonly Type?: string;
    readonly Uri?: string;
    readonly Credentials?: string;
    readonly ResponseTransferMode?: string;
    readonly TimeoutInMillis?: number | string;
    readonly IntegrationResponses?: readonly {
      readonly StatusCode: string;
      readonly ResponseParameters?: Record<string, string>;
      readonly ResponseTemplates?: Record<string, string>;
    }[];
  };
}

interface AuthorizerProperties {
  readonly Type: string;
  readonly AuthorizerUri?: string;
  readonly ProviderARNs?: readonly string[];
  readonly IdentitySource?: string;
  readonly IdentityValidationExpression?: string;
  readonly AuthorizerResultTtlInSeconds?: number;
}

/**
 * Finds the API's `Method` resources by their `RestApiId`, wherever they are in the app.
 *
 * `knownPaths` gives the paths of the root and of imported resources, by their ids.
 */
export function resourceMethods(
  reader: TemplateReader,
  apiId: string,
  knownPaths: ReadonlyMap<string, string>,
): ApiMethod[] {
  const byId = (type: string): Map<string, CfnResource> =>
    new Map(
      reader
        .resources(`AWS::ApiGateway::${type}`)
        .flatMap((own) => [own.ref, own.getAtt(`${type}Id`)].map((id) => [reader.text(id), own] as const)),
    );
  const [authorizers, resources] = [byId('Authorizer'), byId('Resource')];

  const paths = new Map(knownPaths);
  const pathOf = (id: string): string | undefined => {
    const resource = resources.get(id);
    if (!paths.has(id) && resource) {
      const { ParentId, PathPart } = reader.properties<{ ParentId: string; PathPart: string }>(resource);
      const parent = pathOf(ParentId);
      if (parent !== undefined) paths.set(id, `${parent === '/' ? '' : parent}/${PathPart}`);
    }
    return paths.get(id);
  };

  return reader.resources('AWS::ApiGateway::Method').flatMap((resource): ApiMethod[] => {
    const properties = reader.properties<MethodProperties>(resource);
    if (properties.RestApiId !== apiId && !resources.has(properties.ResourceId)) return [];
    const path = pathOf(properties.ResourceId);
    if (properties.RestApiId !== apiId && path === undefined) return [];
    const scopes = properties.AuthorizationScopes ?? [];
    if (path === undefined || isDeployTime(properties.HttpMethod + path) || typeof scopes === 'string') {
      throw new Error(
        `The path, verb or scopes of the method ${resource.node.path} are not known until deployment, so it cannot be limited. Use plain values, and a resource of this app or from Resource.fromResourceAttributes().`,
      );
    }
    return [
      {
        ...route(properties.HttpMethod, path),
        authorizer: existingAuthorizer(properties, authorizers, reader),
        scopes,
        apiKeyRequired: mayBeTrue(properties.ApiKeyRequired),
        definition: {
          resource,
          integration: integrationOf(resource, properties),
          authorizeWith: (authorizer, requireKey) => {
            setProperty(resource, 'AuthorizationType', 'CUSTOM');
            setProperty(resource, 'AuthorizerId', authorizer.id());
            setProperty(resource, 'AuthorizationScopes', undefined);
            if (requireKey) setProperty(resource, 'ApiKeyRequired', true);
          },
        },
      },
    ];
  });
}

function existingAuthorizer(
  { AuthorizationType: type = 'NONE', AuthorizerId: id }: MethodProperties,
  authorizers: ReadonlyMap<string, CfnResource>,
  reader: TemplateReader,
): ExistingAuthorizer | undefined {
  if (type === 'NONE') return undefined;
  const resource = ['CUSTOM', 'COGNITO_USER_POOLS'].includes(type) ? authorizers.get(id ?? '') : undefined;
  if (!resource) return opaqueAuthorizer(type);
  const properties = reader.properties<AuthorizerProperties>(resource);
  return {
    type: properties.Type,
    uri: properties.AuthorizerUri,
    providerArns: Array.isArray(properties.ProviderARNs) ? properties.ProviderARNs : [],
    identitySources: splitSources(properties.IdentitySource),
    validationRegex: properties.IdentityValidationExpression || undefined,
    cacheSeconds: properties.AuthorizerResultTtlInSeconds,
  };
}

function integrationOf(resource: CfnResource, { Integration = {}, MethodResponses }: MethodProperties): Integration {
  const responses = Array.isArray(Integration.IntegrationResponses) ? Integration.IntegrationResponses : [];
  const declarations = Array.isArray(MethodResponses) ? MethodResponses : [];
  return {
    type: Integration.Type?.toUpperCase() ?? '',
    text: JSON.stringify(Integration),
    uri: Integration.Uri,
    credentials: Integration.Credentials,
    streams: (Integration.ResponseTransferMode ?? 'BUFFERED') !== 'BUFFERED',
    timeoutMs: Integration.TimeoutInMillis,
    resource,
    pointAt: (arn) => overrideAt(resource, ['Integration', 'Uri'], invocationUri(resource, arn)),
    mapRequestHeader: (name, source) =>
      overrideAt(resource, ['Integration', 'RequestParameters', REQUEST_HEADER + name], source),
    responses: responses.map(({ StatusCode, ResponseParameters, ResponseTemplates }, index) => ({
      headers: withoutPrefix(RESPONSE_HEADER, ResponseParameters),
      templates: ResponseTemplates ?? {},
      mapHeader: (name, source) => {
        const declaration = declarations.findIndex((other) => String(other.StatusCode) === String(StatusCode));
        // API Gateway refuses a mapping to a header that no method response declares.
        if (declaration === -1) return;
        const parameter = ['ResponseParameters', RESPONSE_HEADER + name];
        overrideAt(resource, ['Integration', 'IntegrationResponses', index, ...parameter], source);
        overrideAt(resource, ['MethodResponses', declaration, ...parameter], false);
      },
    })),
  };
}
