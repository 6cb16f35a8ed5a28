import { Duration, type Resource } from 'aws-cdk-lib';
import { type IRestApi, LambdaIntegration, type MethodOptions } from 'aws-cdk-lib/aws-apigateway';
import {
  HttpApi,
  HttpMethod,
  HttpRoute,
  HttpRouteKey,
  type IHttpApi,
  type IHttpRouteAuthorizer,
} from 'aws-cdk-lib/aws-apigatewayv2';
import { HttpLambdaIntegration } from 'aws-cdk-lib/aws-apigatewayv2-integrations';
import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import type { Function as LambdaFunction } from 'aws-cdk-lib/aws-lambda';
import type { RetentionDays } from 'aws-cdk-lib/aws-logs';
import { Construct } from 'constructs';
import type { CorsSettings } from '../../core/http/cors';
import { KEY_SPACES, USAGE_CORS_VARIABLE } from '../../core/policy/table-keys';
import { checkOptionNames, quote } from '../../core/validate';
import { decryptAccess, onItems } from '../authorizer/table';
import type { Descriptor } from '../descriptor';
import { createDescriptorFunction } from '../functions/descriptor-function';
import type { Identity } from '../identity';
import type { Inventory } from '../inventory/inventory';
import { Limit } from '../limit';
import type { RuleSet } from '../policy/rule-set';
import { requireResolved } from '../report';
import { stagesCaching } from '../throttling/stage-settings';

/** Options for `addUsageRoute()`. */
export interface UsageRouteOptions {
  /**
   * The one limit that the route meets.
   *
   * @default - for each tenant, 10 requests at once and then one a second
   */
  readonly limit?: Limit;

  /**
   * How its callers are authenticated.
   *
   * @default - the limiter's identity
   */
  readonly identity?: Identity;

  /**
   * Options of a REST API's method, such as the authorizer that its identity reads behind the proxy.
   *
   * @default - the API's default options
   */
  readonly methodOptions?: MethodOptions;

  /**
   * The authorizer of an HTTP API's route.
   *
   * @default - the API's default authorizer
   */
  readonly routeAuthorizer?: IHttpRouteAuthorizer;

  /**
   * How long its function's logs are kept.
   *
   * @default RetentionDays.ONE_MONTH
   */
  readonly logRetention?: RetentionDays;
}

interface UsageRouteParts {
  readonly limiter: Construct;
  readonly apiScope: Construct;
  readonly api: IRestApi | IHttpApi;
  readonly identity: Identity;
  readonly ruleSet: RuleSet;
  readonly descriptor: Descriptor;
  readonly tables: readonly ITable[];
}

/** A method at which callers read their own plan and balances. */
export class UsageRoute {
  /** The `Method` or the `HttpRoute`. */
  readonly method: Resource;
  private readonly handler: LambdaFunction;

  constructor(
    { limiter, apiScope, api, ruleSet, descriptor, tables, ...parts }: UsageRouteParts,
    private readonly path: string,
    options: UsageRouteOptions = {},
  ) {
    checkOptionNames(
      'addUsageRoute()',
      options,
      `limit identity logRetention ${'root' in api ? 'methodOptions' : 'routeAuthorizer'}`,
    );
    const { limit = Limit.tokenBucket({ capacity: 10, refill: 1 }), identity = parts.identity, logRetention } = options;
    if (!/^(\/[\w.-]+)+$/.test(requireResolved('The path of the usage route', path))) {
      throw new Error(`The path of the usage route is ${quote(path)}. Use a plain path, such as "/usage".`);
    }
    if (identity._definition?.kind === 'anonymous') {
      throw new Error(
        'The usage route shows a tenant its usage, and anonymous callers have none. Give it an "identity".',
      );
    }
    if (descriptor.brief.redis) {
      throw new Error(
        "The usage route's function cannot reach the limiter's Redis. Add a route of your own that calls TenantAdmin.getUsage().",
      );
    }
    ruleSet.add(`GET ${path}`, { cost: 0, identity, limits: { usage: limit } }, true);
    this.handler = createDescriptorFunction(new Construct(limiter, 'Usage'), descriptor, {
      bundle: 'usage.js',
      description: 'Shows callers their own plan and balances (cdk-rate-limiter)',
      timeout: Duration.seconds(15),
      logRetention,
    });
    const spaces = [KEY_SPACES.gatewayCounter, KEY_SPACES.tenant, KEY_SPACES.apiKey].map((space) =>
      space(descriptor.brief.keyPrefix),
    );
    for (const table of new Set(tables)) {
      for (const statement of [onItems(table, ['dynamodb:GetItem'], spaces), ...decryptAccess(table)])
        this.handler.addToRolePolicy(statement);
    }
    this.method =
      'root' in api
        ? api.root
            .resourceForPath(path)
            .addMethod('GET', new LambdaIntegration(this.handler, { allowTestInvoke: false }), options.methodOptions)
        : this.addRoute(apiScope, api, options.routeAuthorizer);
  }

  private addRoute(scope: Construct, httpApi: IHttpApi, authorizer?: IHttpRouteAuthorizer): HttpRoute {
    const own = { integration: new HttpLambdaIntegration('Usage', this.handler), authorizer };
    // Only this way does a route get the API's default authorizer and scopes.
    if (httpApi instanceof HttpApi)
      return httpApi.addRoutes({ ...own, path: this.path, methods: [HttpMethod.GET] })[0] as HttpRoute;
    return new HttpRoute(scope, 'UsageRoute', {
      ...own,
      httpApi,
      routeKey: HttpRouteKey.with(this.path, HttpMethod.GET),
    });
  }

  allowOrigins(cors: CorsSettings | undefined): void {
    if (cors) this.handler.addEnvironment(USAGE_CORS_VARIABLE, JSON.stringify(cors));
  }

  problems(inventory: Inventory): string[] {
    return stagesCaching(inventory, 'GET', this.path).map(
      ({ node }) =>
        `${node.path} caches "GET ${this.path}", so one tenant would be shown another's usage. Add "methodOptions: { '${this.path}/GET': { cachingEnabled: false } }" to the stage's options.`,
    );
  }
}
