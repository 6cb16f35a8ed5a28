import type { CfnResource } from 'aws-cdk-lib';
import type { Function as LambdaFunction } from 'aws-cdk-lib/aws-lambda';
import { isRecord } from '../../core/json';
import { quote } from '../../core/validate';
import { invokes } from '../inventory/function-uri';
import { type OpenApi, openApiMethods } from '../inventory/openapi-methods';
import type { TemplateReader } from '../inventory/template-reader';

/** One way in which an API of the app invokes a backend. */
interface Invocation {
  readonly name: string;
  /** The integration as JSON. */
  readonly text: string;
  /** Whether a mapping template, and so the caller, writes the event. */
  readonly isMapped: boolean;
  /** Set if a Lambda authorizer's context is at the top of `requestContext.authorizer`. Empty if synth cannot see which. */
  readonly authorizerUri?: string;
}

interface Properties {
  readonly ApiId?: string;
  readonly AuthorizationType?: string;
  readonly AuthorizerId?: string;
  readonly AuthorizerUri?: string;
  readonly Body?: OpenApi;
  readonly Integration?: { readonly Type?: string };
  readonly IntegrationType?: string;
  readonly PayloadFormatVersion?: string;
  readonly RouteKey?: string;
  readonly Target?: string;
}

/** Whether an integration, given as JSON, invokes the function or one of its aliases or versions. */
export function reaches(text: string, handler: LambdaFunction, reader: TemplateReader): boolean {
  const [, uri] = /"(?:integration)?uri":"([^"]*)"/i.exec(text) ?? [];
  const isOrQualifies = (resource: CfnResource): boolean =>
    resource === handler.node.defaultChild ||
    (/^AWS::Lambda::(Alias|Version)$/.test(resource.cfnResourceType) &&
      reader.referents(reader.properties(resource)).some(isOrQualifies));
  const unqualified = uri?.replace(/(:function:[^:/«]+):[^/]+/, '$1');
  return reader.referents(uri).some(isOrQualifies) || invokes(unqualified, handler, reader);
}

/** Finds where a caller could write the admission that a connected function trusts, and so pass without being charged. */
export function forgeryProblems(
  handlers: readonly LambdaFunction[],
  isLimiter: (uri: string) => boolean,
  reader: TemplateReader,
): string[] {
  const unsafe = [...restInvocations(reader), ...httpInvocations(reader)].filter(
    ({ isMapped, authorizerUri }) => isMapped || (authorizerUri !== undefined && !isLimiter(authorizerUri)),
  );
  return unsafe.flatMap(({ name, text, isMapped }) => {
    const [how, fix] = isMapped
      ? ['through a non-proxy integration', 'Use a Lambda proxy integration']
      : [
          'behind another Lambda authorizer',
          "Put the method behind the limiter, with Identity.authorizer(), or use an HTTP API's payload 2.0",
        ];
    return handlers
      .filter((handler) => reaches(text, handler, reader))
      .map(
        ({ node }) =>
          `${name} invokes the connected function ${node.path} ${how}, where a caller could forge the limiter's admission and go uncharged. ${fix}, or give that route a function of its own.`,
      );
  });
}

function restInvocations(reader: TemplateReader): Invocation[] {
  const methods = reader.resources('AWS::ApiGateway::Method').map((resource): Invocation => {
    const { Integration = {}, AuthorizationType = 'NONE', AuthorizerId } = reader.properties<Properties>(resource);
    const authorizer = reader
      .resources('AWS::ApiGateway::Authorizer')
      .find(({ ref }) => reader.text(ref) === AuthorizerId);
    const hasNone = ['NONE', 'AWS_IAM', 'COGNITO_USER_POOLS'].includes(AuthorizationType);
    return {
      name: resource.node.path,
      text: JSON.stringify(Integration),
      isMapped: Integration.Type !== 'AWS_PROXY',
      authorizerUri: hasNone
        ? undefined
        : ((authorizer && reader.properties<Properties>(authorizer).AuthorizerUri) ?? ''),
    };
  });
  const operations = reader.resources('AWS::ApiGateway::RestApi').flatMap((api) => {
    const { Body } = reader.properties<Properties>(api);
    return (isRecord(Body?.paths) ? openApiMethods(api, Body) : []).map(
      ({ key, definition, authorizer }): Invocation => {
        const hasNone = !authorizer || ['AWS_IAM', 'COGNITO_USER_POOLS'].includes(authorizer.type);
        const { text = '', type } = definition?.integration ?? {};
        return {
          name: `${quote(key)} of ${api.node.path}`,
          text,
          isMapped: type !== 'AWS_PROXY',
          authorizerUri: hasNone ? undefined : (authorizer.uri ?? ''),
        };
      },
    );
  });
  return [...methods, ...operations];
}

/** Payload 2.0 keeps an authorizer's context one level down. A WebSocket API passes that of `$connect` to every route. */
function httpInvocations(reader: TemplateReader): Invocation[] {
  const guarded = reader
    .resources('AWS::ApiGatewayV2::Route')
    .map((route) => reader.properties<Properties>(route))
    .filter(({ AuthorizationType }) => AuthorizationType === 'CUSTOM');
  return reader.resources('AWS::ApiGatewayV2::Integration').map((resource) => {
    const properties = reader.properties<Properties>(resource);
    const isGuarded = guarded.some(
      ({ Target, RouteKey, ApiId }) =>
        Target?.includes(reader.text(resource.ref)) || (RouteKey === '$connect' && ApiId === properties.ApiId),
    );
    return {
      name: resource.node.path,
      text: JSON.stringify(properties),
      isMapped: properties.IntegrationType !== 'AWS_PROXY',
      authorizerUri: isGuarded && properties.PayloadFormatVersion !== '2.0' ? '' : undefined,
    };
  });
}
