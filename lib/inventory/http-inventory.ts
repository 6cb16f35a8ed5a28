import type { CfnResource } from 'aws-cdk-lib';
import type { IHttpApi } from 'aws-cdk-lib/aws-apigatewayv2';
import { type ApiMethod, type ExistingAuthorizer, type Integration, opaqueAuthorizer, routeByKey } from './api-method';
import type { ApiInventory } from './inventory';
import { isDeployTime, TemplateReader } from './template-reader';
import { setProperty } from './template-writer';

type PartType = 'Authorizer' | 'ApiMapping' | 'Deployment' | 'Integration' | 'Route' | 'Stage';

interface CorsConfiguration {
  readonly ExposeHeaders?: readonly string[] | string;
}

interface ApiProperties {
  readonly Body?: unknown;
  readonly BodyS3Location?: unknown;
  readonly Target?: string;
  readonly CorsConfiguration?: CorsConfiguration | string;
}

interface RouteProperties {
  readonly RouteKey: string;
  readonly Target?: string;
  readonly AuthorizationType?: string;
  readonly AuthorizerId?: string;
  readonly AuthorizationScopes?: readonly string[] | string;
}

interface AuthorizerProperties {
  readonly AuthorizerType: string;
  readonly AuthorizerUri?: string;
  readonly JwtConfiguration?: { readonly Issuer?: string; readonly Audience?: readonly string[] | string };
}

interface IntegrationProperties {
  readonly IntegrationType?: string;
  readonly IntegrationUri?: string;
  readonly CredentialsArn?: string;
  readonly TimeoutInMillis?: number | string;
}

/** What the app says about one HTTP API, at one moment. Its routes are read as methods. */
export class HttpInventory implements ApiInventory {
  readonly reader: TemplateReader;
  readonly apiId: string;
  readonly resource?: CfnResource;
  readonly properties: ApiProperties;
  readonly complete: boolean;
  private known?: readonly ApiMethod[];

  constructor(readonly api: IHttpApi) {
    const reader = new TemplateReader(api);
    this.reader = reader;
    this.apiId = reader.text(api.apiId);
    this.resource = this.byId(reader.resources('AWS::ApiGatewayV2::Api'), 'ApiId').get(this.apiId);
    this.properties = this.resource ? reader.properties<ApiProperties>(this.resource) : {};
    const { Body, BodyS3Location, Target } = this.properties;
    this.complete = this.resource !== undefined && (Body ?? BodyS3Location ?? Target) === undefined;
  }

  /** Read at first use, so that an API whose routes cannot be read can still be throttled. */
  get methods(): readonly ApiMethod[] {
    if (this.known) return this.known;
    const authorizers = this.byId(this.parts('Authorizer'), 'AuthorizerId');
    const integrations = this.byId(this.parts('Integration'), 'IntegrationId');
    this.known = this.parts('Route').map((route) => this.methodOf(route, authorizers, integrations));
    return this.known;
  }

  get deployments(): CfnResource[] {
    return this.parts('Deployment');
  }

  parts(type: PartType): CfnResource[] {
    return this.reader
      .resources(`AWS::ApiGatewayV2::${type}`)
      .filter((part) => this.reader.properties<{ ApiId?: string }>(part).ApiId === this.apiId);
  }

  /** Routes that get the id of their API from a parameter or an import, and so may be this API's. */
  strayRoutes(): CfnResource[] {
    const apis = this.byId(this.reader.resources('AWS::ApiGatewayV2::Api'), 'ApiId');
    return this.reader.resources('AWS::ApiGatewayV2::Route').filter((route) => {
      const { ApiId = '' } = this.reader.properties<{ ApiId?: string }>(route);
      return ApiId !== this.apiId && isDeployTime(ApiId) && !apis.has(ApiId);
    });
  }

  private byId(resources: readonly CfnResource[], attribute: string): Map<string | undefined, CfnResource> {
    return new Map(
      resources.flatMap((own) => [own.ref, own.getAtt(attribute)].map((id) => [this.reader.text(id), own])),
    );
  }

  private methodOf(
    resource: CfnResource,
    authorizers: ReadonlyMap<string | undefined, CfnResource>,
    integrations: ReadonlyMap<string | undefined, CfnResource>,
  ): ApiMethod {
    const properties = this.reader.properties<RouteProperties>(resource);
    const {
      RouteKey,
      Target = '',
      AuthorizationType: type = 'NONE',
      AuthorizerId,
      AuthorizationScopes = [],
    } = properties;
    if (isDeployTime(RouteKey)) {
      throw new Error(`The key of the route ${resource.node.path} is not known until deployment. Use a plain value.`);
    }
    const integration = integrations.get(Target.replace(/^integrations\//, ''));
    return {
      ...routeByKey(RouteKey),
      authorizer: type === 'NONE' ? undefined : this.authorizerOf(type, authorizers.get(AuthorizerId)),
      scopes: [AuthorizationScopes].flat(),
      apiKeyRequired: false,
      definition: { resource, integration: this.integrationOf(integration ?? resource) },
    };
  }

  private authorizerOf(type: string, resource: CfnResource | undefined): ExistingAuthorizer {
    if (!resource || type === 'AWS_IAM') return opaqueAuthorizer(type);
    const { AuthorizerType, AuthorizerUri, JwtConfiguration } = this.reader.properties<AuthorizerProperties>(resource);
    return {
      type: AuthorizerType,
      uri: AuthorizerUri,
      issuer: JwtConfiguration?.Issuer,
      audiences: [JwtConfiguration?.Audience ?? []].flat(),
      providerArns: [],
      identitySources: [],
    };
  }

  /** Given a route, whose integration is not in the app, it has no type. */
  private integrationOf(resource: CfnResource): Integration {
    const properties = this.reader.properties<IntegrationProperties>(resource);
    return {
      type: properties.IntegrationType ?? '',
      text: JSON.stringify(properties),
      responses: [],
      uri: properties.IntegrationUri,
      credentials: properties.CredentialsArn,
      timeoutMs: properties.TimeoutInMillis,
      resource,
      pointAt: (arn) => setProperty(resource, 'IntegrationUri', arn),
    };
  }
}
