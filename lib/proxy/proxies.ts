import { ArnFormat, type CfnResource, Duration } from 'aws-cdk-lib';
import { CfnPermission } from 'aws-cdk-lib/aws-lambda';
import { longestDelayMs } from '../../core/algorithms';
import type { Policy } from '../../core/policy';
import type { ProxyPolicy } from '../../core/policy/proxy';
import { quote } from '../../core/validate';
import { addDependency } from '../cdk-versions';
import { digest } from '../digest';
import type { EnforcerFunction } from '../functions/enforcer-function';
import type { LimiterParts } from '../installation/parts';
import type { MethodDefinition } from '../inventory/api-method';
import { invokes } from '../inventory/function-uri';
import { type ApiInventory, scopeIn } from '../inventory/inventory';
import type { Coverage } from '../policy/coverage';
import { failOn, warn } from '../report';
import {
  type Backend,
  backendsOf,
  LONGEST_LAMBDA_SECONDS,
  limitsMetBy,
  obstacleTo,
  timeoutSecondsOf,
  timingProblems,
} from './backends';
import { policyOfProxy } from './proxy-policy';

interface Proxy {
  readonly backend: Backend;
  readonly handler: EnforcerFunction;
  readonly permission: CfnPermission;
  /** What it needs besides the backend's own time. */
  readonly spareSeconds: number;
}

/** A backend's timeout does not cover its start, for which Lambda allows ten seconds. */
const BACKEND_START_SECONDS = 15;
/** One for the decision, and three for the settlement. */
const STORE_WAITS = 4;

/** A proxy for each backend of the proxied methods. A detached limiter keeps them: the stage calls them until it is updated. */
export class Proxies {
  private readonly all: readonly Proxy[];

  constructor(
    private readonly parts: LimiterParts,
    private readonly inventory: ApiInventory,
    private readonly coverage: Coverage,
  ) {
    const { settings, props, enforcers, ruleSet, limiter } = parts;
    const proxied = coverage.limited.filter((limited) => limited.proxied);
    const obstacles = proxied.map(({ method }) => obstacleTo(method, settings.isHttpApi === true));
    const backends = backendsOf(
      proxied.filter((_, index) => !obstacles[index]),
      inventory.reader,
    );
    if (props.attached !== false) failOn(obstacles.flatMap((obstacle) => obstacle ?? []));
    this.all = backends.map((backend) => this.create(backend));
    enforcers.announce(this.all.map(({ handler }) => handler));

    const refunding = coverage.limited.filter(({ matches }) => matches.some(({ route }) => route.refundStatuses));
    const asksRefunds = [settings, ...ruleSet.rules].some(({ refundStatuses }) => refundStatuses);
    if (asksRefunds && !refunding.some((limited) => limited.proxied)) {
      throw new Error(
        '"refundStatuses" applies only behind the proxy, which sees the answer. Use Enforcement.PROXY, or remove it.',
      );
    }
    if (props.proxyOptions && proxied.length === 0)
      warn(limiter, 'idleProxyOptions', 'No method is proxied, so "proxyOptions" does nothing. Remove it.');
  }

  get isEmpty(): boolean {
    return this.all.length === 0;
  }

  /** What a snapshot of the API, or a new key, has to wait for. */
  get permissions(): CfnResource[] {
    return this.all.map(({ permission }) => permission);
  }

  /** Each proxied method's key, with the path of its proxy. */
  get targets(): [string, string][] {
    return this.all.flatMap(({ backend, handler }) =>
      backend.methods.map(({ method }): [string, string] => [method.key, handler.node.path]),
    );
  }

  install(policy: Policy, own: Omit<ProxyPolicy, 'backendArn' | 'exempt' | 'refusalBody'>): void {
    const { reader } = this.inventory;
    const { props, connections } = this.parts;
    const untouched = this.coverage.untouched.map(({ key, authorizer, apiKeyRequired }) => [
      key,
      apiKeyRequired || !!authorizer,
    ]);
    const shared = { ...own, exempt: Object.fromEntries(untouched), refusalBody: props.refusalBody };
    for (const { backend, handler } of this.all) {
      const backendArn = reader.restore(backend.arn);
      const used = backend.methods.flatMap(({ matches }) => matches.map(({ route }) => route.identity));
      handler.install(
        policyOfProxy(policy, { ...shared, backendArn }, used, connections.serviceName),
        [backendArn],
        reader,
      );
    }
  }

  /** Points the integrations at the proxies. The backends keep their permissions, for a rollback and for detaching. */
  attach(): void {
    for (const { backend, handler, permission } of this.all) {
      for (const { method } of backend.methods) {
        const { resource, pointAt } = (method.definition as MethodDefinition).integration;
        pointAt(handler.function.functionArn);
        // An HTTP API serves a change at once. The permission refers to the API, so its own definition cannot wait.
        if (resource !== this.inventory.resource) addDependency(resource, permission);
      }
    }
  }

  /** Finds what a later Aspect has undone, and what only the finished template shows. */
  audit({ methods, reader }: ApiInventory): string[] {
    return this.all.flatMap(({ backend, handler, spareSeconds }) => {
      const bypassed = backend.methods.filter(({ method: before }) => {
        const now = methods.find(({ key }) => key === before.key);
        const isIntact =
          now && !obstacleTo(now, false) && invokes(now.definition?.integration.uri, handler.function, reader);
        return now && !(isIntact && (!before.authorizer || now.authorizer?.type === before.authorizer.type));
      });
      const needs = timeoutFor(timeoutSecondsOf(backend, reader), spareSeconds);
      const { Timeout } = reader.properties<{ Timeout?: number }>(handler.function.node.defaultChild as CfnResource);
      return [
        ...bypassed.map(
          ({ method }) =>
            `A later Aspect changes the integration or the authorization of ${quote(method.key)}, so it would not be limited as configured. Set that outside the Aspect, or exempt the method.`,
        ),
        ...(Number(Timeout) < needs
          ? [
              `An Aspect leaves ${handler.node.path} ${Timeout} seconds, and its backend needs ${needs}. Set timeouts outside the Aspect.`,
            ]
          : []),
        ...timingProblems(backend, this.parts.settings, reader),
      ];
    });
  }

  private create(backend: Backend): Proxy {
    const { limiter, settings, enforcers } = this.parts;
    const { reader, apiId } = this.inventory;
    const delays = backend.methods.flatMap((method) =>
      limitsMetBy(method, settings).map(([, limit]) => longestDelayMs(limit)),
    );
    const spareSeconds =
      BACKEND_START_SECONDS + Math.ceil((STORE_WAITS * settings.storeTimeoutMs + Math.max(0, ...delays)) / 1000);
    const timeout = Duration.seconds(timeoutFor(timeoutSecondsOf(backend, reader), spareSeconds));
    // Another function gets another proxy, so that no update has to change a proxy's target and its role at once.
    const handler = enforcers.addProxy(scopeIn(backend.stack, limiter), `Proxy${digest(backend.name, 8)}`, timeout);
    const permission = new CfnPermission(handler, 'InvokePermission', {
      action: 'lambda:InvokeFunction',
      functionName: handler.function.functionArn,
      principal: 'apigateway.amazonaws.com',
      // One for the whole API, since a function's policy holds few.
      sourceArn: backend.stack.formatArn({
        service: 'execute-api',
        resource: reader.restore(apiId),
        resourceName: '*/*',
        arnFormat: ArnFormat.SLASH_RESOURCE_NAME,
      }),
    });
    return { backend, handler, permission, spareSeconds };
  }
}

function timeoutFor(backendSeconds: number | undefined, spareSeconds: number): number {
  return Math.min((backendSeconds ?? LONGEST_LAMBDA_SECONDS) + spareSeconds, LONGEST_LAMBDA_SECONDS);
}
