import { Duration } from 'aws-cdk-lib';
import type { IRestApi } from 'aws-cdk-lib/aws-apigateway';
import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import type { PolicyStatement } from 'aws-cdk-lib/aws-iam';
import type { ILogGroup } from 'aws-cdk-lib/aws-logs';
import { Construct } from 'constructs';
import type { Policy } from '../../core/policy';
import { GatewayAuthorizer } from '../gateway/gateway-authorizer';
import type { Thresholds } from '../metering/thresholds';
import type { RateLimiterProps } from '../props';
import type { StoreBinding } from '../stores/counter-store';
import { createLogGroup, EnforcerFunction, type EnforcerFunctionProps } from './enforcer-function';

interface EnforcerParts {
  readonly limiter: Construct;
  /** Holds the resources that refer to the API. */
  readonly apiScope: Construct;
  readonly props: RateLimiterProps;
  readonly table: ITable;
  readonly store?: StoreBinding;
  /** What each may do with the tables. */
  readonly access: readonly PolicyStatement[];
  readonly thresholds: Thresholds;
}

export interface Authorizer {
  readonly handler: EnforcerFunction;
  readonly gateway: GatewayAuthorizer;
}

const [AUTHORIZER_MB, PROXY_MB] = [512, 256];

/** The functions that decide an API's requests: an authorizer if any method may use it, and a proxy for each backend. */
export class Enforcers {
  authorizer?: Authorizer;
  /** They all write to this one, so that the dashboard need not refer to a proxy's stack. */
  readonly logGroup: ILogGroup;
  /** Known once the limiter is synthesized. */
  policy?: Policy;
  private readonly proxyListeners: ((proxies: readonly EnforcerFunction[]) => void)[] = [];

  constructor(
    private readonly parts: EnforcerParts,
    usesAuthorizer: boolean,
  ) {
    const { authorizerOptions, proxyOptions } = parts.props;
    const retention = authorizerOptions?.logRetention ?? proxyOptions?.logRetention;
    if (retention !== (proxyOptions?.logRetention ?? retention)) {
      throw new Error('The authorizer and the proxies share a log group, but their "logRetention" differs. Set one.');
    }
    this.logGroup = usesAuthorizer
      ? this.addAuthorizer().handler.logGroup
      : createLogGroup(new Construct(parts.limiter, 'Proxies'), retention);
  }

  addAuthorizer(): Authorizer {
    if (this.authorizer) return this.authorizer;
    const { limiter, apiScope, props } = this.parts;
    const { authorizerOptions: options = {}, proxyOptions } = props;
    const handler = this.create(limiter, 'Authorizer', {
      door: 'authorizer',
      description: 'Authenticates and rate-limits API requests',
      timeout: Duration.seconds(10),
      options: {
        ...options,
        memorySize: options.memorySize ?? AUTHORIZER_MB,
        logRetention: options.logRetention ?? proxyOptions?.logRetention,
      },
    });
    const gateway = new GatewayAuthorizer(apiScope, props.api as IRestApi, handler.alias ?? handler.function);
    this.authorizer = { handler, gateway };
    return this.authorizer;
  }

  addProxy(scope: Construct, id: string, timeout: Duration): EnforcerFunction {
    const { proxyOptions: options = {} } = this.parts.props;
    return this.create(scope, id, {
      door: 'proxy',
      description: 'Rate-limits API requests, and passes them on to their backend',
      timeout,
      options: { ...options, memorySize: options.memorySize ?? PROXY_MB },
    });
  }

  /** Proxies are made at synth, when the backends are known. */
  onProxies(listener: (proxies: readonly EnforcerFunction[]) => void): void {
    this.proxyListeners.push(listener);
  }

  announce(proxies: readonly EnforcerFunction[]): void {
    if (proxies.length > 0) for (const listener of this.proxyListeners) listener(proxies);
  }

  private create(
    scope: Construct,
    id: string,
    own: Omit<EnforcerFunctionProps, 'table' | 'storeEntry' | 'logGroup'>,
  ): EnforcerFunction {
    const { table, store, access, thresholds } = this.parts;
    const storeEntry = store?.entry ?? 'index';
    const created = new EnforcerFunction(scope, id, { ...own, table, storeEntry, logGroup: this.logGroup });
    store?.equip?.(created.function, own.door);
    for (const statement of access) created.function.addToRolePolicy(statement);
    thresholds.addSender(created.function);
    return created;
  }
}
