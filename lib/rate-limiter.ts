import { CfnOutput, CfnResource, type Resource, Stack } from 'aws-cdk-lib';
import { AuthorizationType, type IApiKey, type IAuthorizer } from 'aws-cdk-lib/aws-apigateway';
import type { IHttpApi } from 'aws-cdk-lib/aws-apigatewayv2';
import type { Dashboard, Metric, MetricOptions } from 'aws-cdk-lib/aws-cloudwatch';
import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import type { Rule } from 'aws-cdk-lib/aws-events';
import type { Grant, IGrantable } from 'aws-cdk-lib/aws-iam';
import type { Alias, Function as LambdaFunction } from 'aws-cdk-lib/aws-lambda';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import type { Construct, IConstruct } from 'constructs';
import type { PolicyLimit, Settings } from '../core/policy';
import { everyLimit, everyLimitWith } from '../core/policy/limit-sets';
import { DESCRIPTOR_OUTPUT } from '../core/policy/table-keys';
import { quote } from '../core/validate';
import { type AdminFunctionOptions, createAdminFunction } from './admin-function';
import { authorizerTableAccess, checkTable, limitersBeside, neighboursOf, tableOf } from './authorizer/table';
import { forgeryProblems } from './connect/callers';
import { Connections } from './connect/connections';
import { Descriptor } from './descriptor';
import { type Authorizer, Enforcers } from './functions/enforcers';
import type { QueueConsumerOptions } from './functions/function-set';
import type { Identity } from './identity';
import { ImportedRateLimiter, type RateLimiterAttributes } from './imported-rate-limiter';
import { HttpInstallation } from './installation/http-installation';
import type { Installation } from './installation/installation';
import type { LimiterParts } from './installation/parts';
import { RestInstallation } from './installation/rest-installation';
import { requireHttpApi, requireRestApi } from './inventory/api-kind';
import { invokes } from './inventory/function-uri';
import { HttpInventory } from './inventory/http-inventory';
import { type ApiInventory, Inventory, scopeIn, withInventory } from './inventory/inventory';
import { TemplateReader } from './inventory/template-reader';
import { billingProblems, warnOfIdleUnits } from './metering/checks';
import { type QuotaThresholdOptions, Thresholds } from './metering/thresholds';
import { UsageRoute, type UsageRouteOptions } from './metering/usage-route';
import { createAlarms, type LimiterAlarmOptions, type LimiterAlarms } from './monitoring/alarms';
import { createDashboard, type LimiterDashboardOptions } from './monitoring/dashboard';
import { LimiterMetrics } from './monitoring/limiter-metrics';
import { RuleSet } from './policy/rule-set';
import { checkWithoutApi, compileSettings, NO_AUTHORIZER_ON_HTTP } from './policy/settings';
import type { RateLimiterProps, RuleOptions } from './props';
import { type IRateLimiter, RateLimiterBase } from './rate-limiter-base';
import { failOn } from './report';
import { validateThrottle } from './throttling/throttle';
import { type TenantOptions, UsagePlanSet } from './throttling/usage-plan-set';

/**
 * Puts weighted, per-tenant rate limits and quotas on a REST or HTTP API, and on the functions that you connect to it.
 *
 * Every method is limited, exempt, or an error at synth. The limiter's authorizer takes over a method's authentication,
 * and synth refuses whatever would change who gets in. Its proxy leaves authentication as it is.
 */
export class RateLimiter extends RateLimiterBase {
  /** Refers to a limiter of another app or stack, for grants, its descriptor and its metrics. It creates nothing. */
  public static fromRateLimiterAttributes(
    scope: Construct,
    id: string,
    attributes: RateLimiterAttributes,
  ): IRateLimiter {
    return new ImportedRateLimiter(scope, id, attributes);
  }

  /** Holds the counters, the tenants and the hashes of their keys, except what a `counterStore` keeps. */
  public readonly table: ITable;

  /** Holds the tenants and the hashes of their keys. It is `table`, unless the `counterStore` brings its own. */
  public readonly recordTable: ITable;

  /** Names this limiter's items in the table. */
  public readonly keyPrefix: string;

  /** The table, key prefix and plans as JSON, for the environment of a function that uses `TenantAdmin`. */
  public readonly descriptor: string;

  /** The descriptor with the rules, which `TenantAdmin` needs to explain a refusal. It may not fit in an environment. */
  public readonly fullDescriptor: string;

  /** The dimension `service` of the metrics: the authorizer's name, unless that is not the default door or another stack is connected. */
  public readonly serviceName: string;

  /** @internal */
  protected readonly _metrics: LimiterMetrics;
  /** Absent without an API. */
  private readonly gateway?: LimiterParts;
  private readonly settings: Settings;
  private readonly connections: Connections;
  private readonly described: Descriptor;
  private readonly thresholds: Thresholds;
  private usageRoute?: UsageRoute;
  private isInstalled = false;
  private installation?: Installation<ApiInventory>;

  constructor(
    scope: Construct,
    id: string,
    private readonly props: RateLimiterProps,
  ) {
    super(scope, id);
    const { corsOrigins, corsAllowCredentials } = props;
    if (props.api !== undefined) requireRestApi(props.api);
    if (props.httpApi !== undefined) requireHttpApi(props.httpApi, 'httpApi', '"api"');
    const api = props.api ?? props.httpApi;
    const compiled = compileSettings(props);
    if (props.stageThrottle) validateThrottle('"stageThrottle"', props.stageThrottle);
    if (props.anonymousThrottle) validateThrottle('"anonymousThrottle"', props.anonymousThrottle);
    if (!api) checkWithoutApi(this, props, compiled);

    const { keyPrefix } = compiled;
    const table = tableOf(this, props);
    const limits = (): PolicyLimit[] => this.allLimits().map(([, limit]) => limit);
    const store = props.counterStore?._bind({ limiter: this, table, settings: compiled, limits });
    const { countsInTable = true, recordTable, regional } = store ?? {};
    const access = [
      ...(store?.access ?? []),
      ...authorizerTableAccess(table, keyPrefix, { counters: countsInTable, records: !recordTable }),
      ...(recordTable ? authorizerTableAccess(recordTable, keyPrefix, { counters: false, records: true }) : []),
    ];
    const settings = { ...compiled, store: store?.policy, recordTableName: recordTable?.tableName };
    this.keyPrefix = keyPrefix;
    this.table = table;
    this.recordTable = recordTable ?? table;
    this.settings = settings;

    const location = { tableName: this.recordTable.tableName, keyPrefix, counterStore: store?.policy.kind, regional };
    const thresholds = new Thresholds(this, table, location);
    this.thresholds = thresholds;
    const apiScope = api && CfnResource.isCfnResource(api.node.defaultChild) ? scopeIn(Stack.of(api), this) : this;
    const shared = { limiter: this, apiScope, props, thresholds };
    const enforcers = api && new Enforcers({ ...shared, table, store, access }, settings.enforcement !== 'proxy');
    this.described = new Descriptor(settings, { ...location, redis: store?.redis, thresholds: thresholds.text });
    this.descriptor = JSON.stringify(this.described.brief);
    this.fullDescriptor = this.described.full;
    const [authorizerName, cors] = [
      enforcers?.authorizer?.handler.function.functionName,
      { corsOrigins, corsAllowCredentials },
    ];
    this.connections = new Connections({
      limiter: this,
      table,
      settings,
      location,
      access,
      authorizerName,
      cors,
      thresholds,
    });
    this.serviceName = this.connections.serviceName;
    this.gateway = enforcers && {
      ...{ ...shared, settings, enforcers, connections: this.connections },
      ruleSet: new RuleSet(props.identity as Identity),
      tenantPlans: new UsagePlanSet(this, props.plans ?? {}),
    };
    this._metrics = new LimiterMetrics(
      this,
      this.serviceName,
      settings,
      props.api,
      enforcers,
      props.metrics?.accessLogs,
    );
    new CfnOutput(this, 'Descriptor', { description: DESCRIPTOR_OUTPUT, value: this.fullDescriptor });

    withInventory(this, () => this.takeInventory(), {
      apply: (found) => this.install(found),
      audit: (found) => [
        ...(this.installation?.audit(found as ApiInventory) ?? []),
        ...this.connectionProblems(found.reader),
      ],
    });
  }

  /** The alias that API Gateway invokes, if `authorizerOptions.provisionedConcurrentExecutions` is set. */
  public get authorizerAlias(): Alias | undefined {
    return this.gateway?.enforcers.authorizer?.handler.alias;
  }

  /** The function that decides each request to a method that has the limiter's authorizer. */
  public get authorizerFunction(): LambdaFunction {
    return this.requireAuthorizer('"authorizerFunction"').handler.function;
  }

  /** The authorizer, to attach to the methods of an imported API. Methods that the app defines get it by themselves. */
  public get authorizer(): IAuthorizer {
    return {
      authorizerId: this.requireAuthorizer('"authorizer"').gateway.id(),
      authorizationType: AuthorizationType.CUSTOM,
    };
  }

  /** The `authorizerUri` for an OpenAPI definition that the limiter cannot edit. */
  public get authorizerUri(): string {
    return this.requireAuthorizer('"authorizerUri"').gateway.uri();
  }

  /** The environment that makes the middleware enforce this limiter in a container. Call `grantConnect()` too. */
  public get connectionEnvironment(): Record<string, string> {
    return this.connections.environment();
  }

  /**
   * Gives a Node.js function the limiter's plans, tenants and counters, for the middleware of
   * `cdk-rate-limiter/runtime`.
   *
   * Behind the limiter's authorizer, the middleware charges nothing again: it adds the headers, holds concurrency slots
   * and settles costs. Behind the proxy, it only reports settlements to that. On any other request it charges the
   * tenant that its `caller` names.
   *
   * The policy takes one of the function's five layers or, in a container image function, its environment. If the API's
   * stack refers to a connected function in another stack, give the limiter a `table` from outside the API's stack. The
   * dashboard's lists do not read a connected function's log.
   */
  public connect(handler: LambdaFunction): void {
    this.requireUnsynthesized('connect()');
    this.connections.functions.add(handler);
  }

  /**
   * Connects a function that uses `withSqsPacing` on the queue, and lets it hand messages back. Add the event source
   * yourself. It turns off Lambda's recursive loop detection for the function.
   */
  public addQueueConsumer(handler: LambdaFunction, queue: IQueue, options?: QueueConsumerOptions): void {
    this.requireUnsynthesized('addQueueConsumer()');
    this.connections.functions.addQueueConsumer(handler, queue, options);
  }

  /** Lets a container's role read the tenants and charge the counters. Give the container `connectionEnvironment`. */
  public grantConnect(grantee: IGrantable): Grant {
    this.requireUnsynthesized('grantConnect()');
    return this.connections.grant(grantee);
  }

  /**
   * Sets the cost, limits, identity or failure mode of some routes.
   *
   * @param pattern `VERB /path`, where `ANY` is every verb, `{name}` one segment and a trailing `*` zero or more; or `$default`
   */
  public addRule(pattern: string, options: RuleOptions): void {
    const { ruleSet, enforcers } = this.changeApi(`addRule(${quote(pattern)})`);
    ruleSet.add(pattern, options);
    if (!ruleSet.usesAuthorizer) return;
    if (this.props.httpApi) throw new Error(NO_AUTHORIZER_ON_HTTP);
    enforcers.addAuthorizer();
  }

  /**
   * Leaves whole methods as they are: not limited, and with their own authorizer or none.
   *
   * @param pattern one method as the API spells it, or a pattern that covers whole methods
   *
   * A pattern that spells a method, such as `GET /users/{id}`, means that method only. Any other means the methods that
   * it covers, and it is an error if it covers none, or only part of one.
   */
  public exempt(pattern: string): void {
    this.changeApi(`exempt(${quote(pattern)})`).ruleSet.exempt(pattern);
  }

  /** Creates one of API Gateway's own keys for a tenant, in a plan. Only for `Identity.gatewayApiKey()`. */
  public addTenant(id: string, options: TenantOptions): IApiKey {
    return this.changeApi(`addTenant(${quote(id)})`).tenantPlans.addTenant(id, options);
  }

  /**
   * Creates a function that manages tenants, keys and usage, for code in any language. Its event is JSON, such as
   * `{"action": "issueKey", "tenantId": "acme"}`. Whoever may invoke it can do all that `TenantAdmin` can.
   *
   * The event may name an `actor` for the history, and `null` is the same as leaving a field out. The result can have
   * up to Lambda's 6 MB.
   */
  public addAdminFunction(options?: AdminFunctionOptions): LambdaFunction {
    const admin = createAdminFunction(this, this.described, options);
    this.grantAdmin(admin);
    return admin;
  }

  /**
   * Adds a `GET` method at which a caller reads its own plan, balances and reset times. It meets none of the other
   * limits, so it works while the tenant is refused. Its function can only read.
   *
   * @param path such as `/usage` @returns the `Method` or the `HttpRoute`
   *
   * It lists the enforced limits of the caller's tenant, user and key, without those of rules. It is an error if the
   * stage caches the route, or on Redis.
   */
  public addUsageRoute(path: string, options?: UsageRouteOptions): Resource {
    const { ruleSet, apiScope } = this.changeApi(`addUsageRoute(${quote(path)})`);
    if (this.usageRoute) throw new Error('addUsageRoute() was already called. Call it once.');
    const [api, identity] = [this.props.api ?? (this.props.httpApi as IHttpApi), this.props.identity as Identity];
    const tables = [this.table, this.recordTable];
    this.usageRoute = new UsageRoute(
      { limiter: this, apiScope, api, identity, ruleSet, descriptor: this.described, tables },
      path,
      options,
    );
    return this.usageRoute.method;
  }

  /**
   * Sends an event to the default EventBridge bus, at least once, when a tenant's quota reaches one of the percentages.
   *
   * The event's `source` is `cdk-rate-limiter`, and its `detail-type` is `Quota Threshold Reached`. Limits in shadow
   * mode send none. For a quota without an allowance, the percentages are of the credits that the period has spent and
   * has left, and a grant arms them again.
   *
   * The request that passes a level waits up to a second for the event to be sent. If that fails, a later request tries
   * again. A function in a VPC needs a route to EventBridge.
   */
  public onQuotaThreshold(id: string, options: QuotaThresholdOptions): Rule {
    this.requireUnsynthesized('onQuotaThreshold()');
    return this.thresholds.addRule(id, options);
  }

  public override grantAdmin(grantee: IGrantable): Grant {
    this.thresholds.addSender(grantee);
    return super.grantAdmin(grantee);
  }

  /** Requests that got 429 from a stage throttle or a usage plan. Needs `metrics.accessLogs`. */
  public metricGatewayThrottled(props?: MetricOptions): Metric {
    return this._metrics.gatewayThrottled(props);
  }

  /** Creates alarms for failures, a slow table and an unusual share of refusals. */
  public addAlarms(options?: LimiterAlarmOptions): LimiterAlarms {
    return createAlarms(this, this._metrics, this.settings.storeTimeoutMs, options);
  }

  /** Creates a dashboard of the metrics and the most-refused tenants, or adds those widgets to yours. */
  public addDashboard(options?: LimiterDashboardOptions): Dashboard {
    return createDashboard(this, this._metrics, options);
  }

  /** @internal */
  public _limitNames(): string[] {
    return this.allLimits().map(([name]) => name);
  }

  private allLimits(): [string, PolicyLimit][] {
    return everyLimitWith(this.settings, this.gateway?.ruleSet.rules ?? []);
  }

  private takeInventory(): Pick<ApiInventory, 'reader'> {
    const { api, httpApi, externalMethods } = this.props;
    if (api) return new Inventory(api, externalMethods);
    return httpApi ? new HttpInventory(httpApi) : { reader: new TemplateReader(this) };
  }

  private install(found: Pick<ApiInventory, 'reader'>): void {
    const { props, gateway, connections } = this;
    this.isInstalled = true;
    if (gateway?.tenantPlans.tenants.length && !gateway.ruleSet.uses('gatewayApiKey')) {
      throw new Error(
        'addTenant() creates keys for Identity.gatewayApiKey(), which no route uses. For Identity.apiKey(), run "cdk-rate-limiter keys issue".',
      );
    }
    if (props.table) checkTable(this, props.table, found.reader);
    this.checkOtherLimiters(found.reader);
    failOn(billingProblems(this.allLimits(), this.settings.store));
    this.thresholds.check(this.allLimits());
    if (gateway && connections.isEmpty) warnOfIdleUnits(this, this.allLimits(), gateway.ruleSet.rules);
    if (gateway) {
      const parts = { ...gateway, usageRoute: this.usageRoute };
      this.installation =
        found instanceof Inventory
          ? new RestInstallation(parts, found)
          : new HttpInstallation(parts, found as HttpInventory);
      this.installation.apply();
    } else if (connections.isEmpty) {
      throw new Error(
        'The limiter has no API and nothing is connected, so it limits nothing. Set "api" or "httpApi", or call connect().',
      );
    } else {
      connections.install();
    }
    this.described.complete({
      ofApi: gateway?.enforcers.policy,
      untouched: this.installation?.untouched,
      mayServeOthers: !connections.isEmpty || props.table !== undefined,
    });
  }

  private checkOtherLimiters(reader: TemplateReader): void {
    const apiIdOf = ({ props: { api, httpApi } }: RateLimiter): string =>
      reader.text(api?.restApiId ?? httpApi?.apiId ?? '');
    const rival = this.gateway && neighboursOf(this, isRateLimiter).find((other) => apiIdOf(other) === apiIdOf(this));
    if (rival) throw new Error(`${rival.node.path} limits the same API, and an API has one limiter. Merge the two.`);
    const [twin] = this.props.keyPrefix === undefined ? limitersBeside(this, reader, isRateLimiter) : [];
    if (!twin) return;
    throw new Error(
      `${twin.node.path} has the same table and key prefix, so each API would accept the other's keys. Set "keyPrefix" on both: different to keep them apart, or the same to share.`,
    );
  }

  private connectionProblems(reader: TemplateReader): string[] {
    const { functions } = this.connections;
    if (functions.all.length === 0) return [];
    // Every limiter's authorizer overwrites the admission.
    const authorizers = [this, ...neighboursOf(this, isRateLimiter)].flatMap(
      ({ gateway }) => gateway?.enforcers.authorizer?.handler ?? [],
    );
    const isLimiter = (uri: string): boolean =>
      authorizers.some((own) => invokes(uri, own.alias ?? own.function, reader));
    return [
      ...functions.problems(
        (handler) => [...everyLimit(this.settings), ...(this.installation?.ruleLimitsBehind(handler) ?? [])],
        reader,
      ),
      ...forgeryProblems(functions.all, isLimiter, reader),
    ];
  }

  private requireApi(what: string): LimiterParts {
    if (this.gateway) return this.gateway;
    throw new Error(`${what} needs an API, and the limiter has none. Set "api".`);
  }

  private requireAuthorizer(what: string): Authorizer {
    const { authorizer } = this.requireApi(what).enforcers;
    if (authorizer) return authorizer;
    throw new Error(
      `${what} needs the authorizer, and the limiter has only proxies. Add a rule with Enforcement.AUTHORIZER first.`,
    );
  }

  private changeApi(call: string): LimiterParts {
    this.requireUnsynthesized(call);
    return this.requireApi(call);
  }

  private requireUnsynthesized(call: string): void {
    if (this.isInstalled)
      throw new Error(`${call} came after the limiter was synthesized. Call it earlier, outside any Aspect.`);
  }
}

function isRateLimiter(construct: IConstruct): construct is RateLimiter {
  return construct instanceof RateLimiter;
}
