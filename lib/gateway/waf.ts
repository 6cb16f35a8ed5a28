import { ArnFormat, type Duration, Names } from 'aws-cdk-lib';
import { CfnWebACL, CfnWebACLAssociation } from 'aws-cdk-lib/aws-wafv2';
import type { Construct } from 'constructs';
import { EXPOSE } from '../../core/http/add-headers';
import { checkFlags, quote, wholeNumber } from '../../core/validate';
import { keepExported, topStackOf } from '../exports';
import { type ApiStage, type Inventory, scopeIn } from '../inventory/inventory';
import { errorBody } from './answers';
import { ALLOW_CREDENTIALS, ALLOW_ORIGIN, type Cors } from './cors';

/**
 * A WAF rate-based rule by source address. It is approximate, and counts requests to exempt methods too.
 *
 * With CORS on, it does not count `OPTIONS` requests.
 */
export interface WafOptions {
  /** The requests that one address may make in a window; at least 10. */
  readonly limit: number;

  /**
   * The window: 1, 2, 5 or 10 minutes.
   *
   * @default Duration.minutes(5)
   */
  readonly window?: Duration;

  /**
   * Your own web ACL, to add the rule to. Associating it stays with you.
   *
   * @default - a new web ACL, associated with the API's stages
   */
  readonly webAcl?: CfnWebACL;

  /**
   * Confirm that you associate `webAcl` with the API's stages or its distribution, and that the limiter's own web ACL is
   * not deployed: removing that one would also remove your association.
   *
   * @default false - `webAcl` is an error
   */
  readonly associated?: boolean;

  /**
   * The rule's priority in the web ACL. Lower numbers run first.
   *
   * @default - after all the other rules; it must be set if one of them allows requests
   */
  readonly priority?: number;
}

interface ExistingRule {
  readonly Name: string;
  readonly Priority: number;
  readonly Action?: { readonly Allow?: object };
}

interface WafContext {
  readonly inventory: Inventory;
  readonly cors?: Cors;
  readonly shadow: boolean;
  readonly behindProxy: boolean;
}

const WINDOWS_SECONDS = [60, 120, 300, 600];
const ORDER_OF_MOVING =
  'If the limiter has deployed a web ACL of its own, first deploy without "waf" and without your association, since removing the old association would remove the new one too.';

export function addWafRule(owner: Construct, options: WafOptions, context: WafContext): void {
  const { reader } = context.inventory;
  const limit = wholeNumber('The "limit" of "waf"', options.limit, 10, 2_000_000_000);
  const seconds = options.window?.toSeconds() ?? 300;
  if (!WINDOWS_SECONDS.includes(seconds)) {
    throw new Error(`The "window" of "waf" is ${seconds} seconds. Use 1, 2, 5 or 10 minutes.`);
  }
  if (context.behindProxy && options.webAcl?.scope !== 'CLOUDFRONT') {
    throw new Error(
      'Behind the "trustedProxy", WAF would count all callers as the proxy. Give the web ACL of the CloudFront distribution as "webAcl", or remove "waf".',
    );
  }

  checkFlags({ associated: options.associated });
  if (options.webAcl && !options.associated) {
    throw new Error(
      `The "waf" rule applies only once you associate ${options.webAcl.node.path} with the API. ${ORDER_OF_MOVING} Then associate yours, and set "associated: true" in "waf".`,
    );
  }

  const name = ruleName(owner);
  const acl = options.webAcl ?? associatedWebAcl(owner, context.inventory);
  const rules = acl.rules ?? [];
  const bodies = acl.customResponseBodies ?? {};
  if (!Array.isArray(rules) || 'resolve' in bodies) {
    throw new Error(`The rules or response bodies of ${acl.node.path} are a token. Give them as plain values.`);
  }
  const { Rules: others = [] } = reader.properties<{ Rules?: ExistingRule[] }>(acl);
  const allowing = others.find(({ Action }) => Action?.Allow !== undefined);
  if (allowing && options.priority === undefined) {
    throw new Error(
      `Requests that the rule ${quote(allowing.Name)} of ${acl.node.path} allows would skip the "waf" limit, which runs last. Set its "priority": below ${allowing.Priority} to limit them too, or above to let them by.`,
    );
  }
  const taken = others.map((rule) => rule.Priority);
  const priority = wholeNumber('The "priority" of "waf"', options.priority ?? Math.max(-1, ...taken) + 1, 0, 2 ** 31);
  if (taken.includes(priority)) {
    throw new Error(`${acl.node.path} already has a rule of priority ${priority}. Give "waf" another "priority".`);
  }

  const responseHeaders = Object.entries({ 'Retry-After': String(seconds), ...fixedCorsHeaders(context.cors) }).map(
    ([header, value]) => ({ name: header, value }),
  );
  const block = { customResponse: { responseCode: 429, customResponseBodyKey: name, responseHeaders } };
  const content = errorBody('rate_limit_exceeded', 'Too many requests from this address.', {
    limit: 'waf',
    wait: String(seconds),
    requestId: '',
  });
  acl.customResponseBodies = { ...bodies, [name]: { contentType: 'APPLICATION_JSON', content } };
  acl.rules = [
    ...rules,
    {
      name,
      priority,
      action: context.shadow ? { count: {} } : { block },
      visibilityConfig: visibility(name),
      statement: {
        rateBasedStatement: {
          aggregateKeyType: 'IP',
          limit,
          evaluationWindowSec: seconds,
          scopeDownStatement: context.cors && NOT_A_PREFLIGHT,
        },
      },
    },
  ];
}

/** A browser whose preflight is refused never gets to see the 429. */
const NOT_A_PREFLIGHT: CfnWebACL.StatementProperty = {
  notStatement: {
    statement: {
      byteMatchStatement: {
        fieldToMatch: { method: {} },
        positionalConstraint: 'EXACTLY',
        searchString: 'OPTIONS',
        textTransformations: [{ priority: 0, type: 'NONE' }],
      },
    },
  },
};

/** WAF cannot echo an origin. The answer is the same for everyone, so any may read it. */
function fixedCorsHeaders(cors: Cors | undefined): Record<string, string> {
  if (!cors) return {};
  return {
    [ALLOW_ORIGIN]: cors.origin ?? '*',
    [EXPOSE]: 'Retry-After',
    ...(cors.credentials && cors.origin !== undefined && { [ALLOW_CREDENTIALS]: 'true' }),
  };
}

/** Sampled requests would show credentials in the console. */
function visibility(metricName: string): CfnWebACL.VisibilityConfigProperty {
  return { metricName, cloudWatchMetricsEnabled: true, sampledRequestsEnabled: false };
}

/** For a detached limiter: an empty web ACL that no stage has, if a stage's stack may still import it. */
export function keepWebAcl(owner: Construct, options: WafOptions, { stages }: Inventory): void {
  const importing = stages.find(({ stack }) => topStackOf(stack) !== topStackOf(owner));
  if (importing && !options.webAcl) keepExported(createWebAcl(owner).attrArn, owner, importing.stack);
}

function ruleName(owner: Construct): string {
  return `${Names.uniqueResourceName(owner, { maxLength: 100 })}PerIp`;
}

function createWebAcl(owner: Construct): CfnWebACL {
  return new CfnWebACL(owner, 'WebAcl', {
    scope: 'REGIONAL',
    defaultAction: { allow: {} },
    visibilityConfig: visibility(`${ruleName(owner)}Acl`),
  });
}

function associatedWebAcl(owner: Construct, inventory: Inventory): CfnWebACL {
  const stages = inventory.requireStages('"waf"');
  if (stages.some((stage) => mayHaveWebAcl(stage, inventory))) {
    throw new Error(
      `A stage has one web ACL, and a new one could replace the one that this stage has. Give yours as "webAcl" in "waf". ${ORDER_OF_MOVING}`,
    );
  }
  const acl = createWebAcl(owner);
  for (const { name: stageName, stack, resource } of stages) {
    new CfnWebACLAssociation(scopeIn(stack, owner), `WebAcl-${resource?.node.addr.slice(-8)}`, {
      webAclArn: acl.attrArn,
      resourceArn: stack.formatArn({
        service: 'apigateway',
        account: '',
        resource: 'restapis',
        resourceName: `${inventory.api.restApiId}/stages/${stageName}`,
        arnFormat: ArnFormat.SLASH_RESOURCE_SLASH_RESOURCE_NAME,
      }),
    });
  }
  return acl;
}

function mayHaveWebAcl({ name, resource }: ApiStage, { reader, apiId }: Inventory): boolean {
  if (!resource) return true;
  const names = [reader.text(name), reader.properties<{ StageName?: string }>(resource).StageName];
  return reader.resources('AWS::WAFv2::WebACLAssociation').some((association) => {
    const { ResourceArn } = reader.properties<{ ResourceArn: string }>(association);
    return names.some((stageName) => ResourceArn.endsWith(`/restapis/${apiId}/stages/${stageName}`));
  });
}
