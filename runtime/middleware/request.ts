import { parse } from 'node:querystring';
import { headerOf, type RequestParts } from '../../core/http/request-parts';
import { POLICY_DEFAULTS, type Policy } from '../../core/policy';
import type { ConnectedPolicy } from '../../core/policy/connection';
import { addressGroup, parseAddress } from '../../engine/address';
import type { AuthorizerEvent } from '../../engine/identities/identity';
import { sourceAddress } from '../../engine/identities/source-address';
import { parseKeepingDigits } from '../../engine/ids';

/**
 * The caller of a Lambda HTTP event or an Express request: an IPv4 address, an IPv6 prefix, or `unknown`. It is never
 * one that the caller chose.
 *
 * That holds behind a load balancer only in its default `append` mode.
 */
export function callerAddress(request: object, ipv6PrefixLength: number = POLICY_DEFAULTS.ipv6PrefixLength): string {
  return addressGroup(parseAddress(peerOf(request) ?? ''), ipv6PrefixLength);
}

/** The subject of limits by IP: the address that `caller` named, or else the request's, as the authorizer would read it. */
export function addressOf(
  request: RequestParts,
  named: string | undefined,
  policy: Pick<Policy, 'trustedProxy' | 'ipv6PrefixLength'>,
): string {
  if (named !== undefined) return addressGroup(parseAddress(named), policy.ipv6PrefixLength);
  const mayBeProxied = policy.trustedProxy && request.requestContext?.identity;
  return mayBeProxied
    ? sourceAddress(request as AuthorizerEvent, policy)
    : callerAddress(request, policy.ipv6PrefixLength);
}

export function isViaUntrustedProxy(request: RequestParts): boolean {
  return request.app !== undefined && !request.app.get('trust proxy') && headerOf(request, 'x-forwarded-for') !== '';
}

/** Whether the event comes from the limiter's kind of API, and is for one of its methods. */
export function isToMethod(
  request: RequestParts,
  { apiMethods = [], isHttpApi = false }: Pick<ConnectedPolicy, 'apiMethods' | 'isHttpApi'> = {},
): boolean {
  const { version, httpMethod, resource, routeKey } = request.apiGateway?.event ?? request;
  const keys = [routeKey, resource, `${httpMethod} ${resource}`, `ANY ${resource}`];
  return (version !== undefined) === isHttpApi && apiMethods.some((key) => keys.includes(key));
}

function peerOf(request: RequestParts): string | undefined {
  const { requestContext, app } = request;
  if (app?.get('trust proxy') === true) {
    throw new Error(
      'Express has "trust proxy" set to true, so a caller can choose its own address. Set it to the number of proxies.',
    );
  }
  if (app) return request.ip;
  // A load balancer appends its peer. Whatever stands further left came from the caller.
  if (requestContext?.elb) return headerOf(request, 'x-forwarded-for').split(',').at(-1);
  return requestContext?.http?.sourceIp ?? requestContext?.identity?.sourceIp;
}

/**
 * The fields of a request's body: JSON, a URL-encoded form, or what a parser has already made of it. Base64 is
 * decoded. Any other body has no fields. An integer too large for a number becomes a string. Values are the caller's, so check their types.
 */
export function bodyFields(request: object): Readonly<Record<string, unknown>> {
  const { body, isBase64Encoded }: RequestParts = request;
  if (typeof body !== 'string' && !Buffer.isBuffer(body)) return fieldsOf(body);
  const text = (typeof body === 'string' && isBase64Encoded ? Buffer.from(body, 'base64') : body).toString();
  try {
    // JSON comes first whatever the content type says, since most handlers parse it without looking.
    return fieldsOf(parseKeepingDigits(text));
  } catch {
    const isForm = /^application\/x-www-form-urlencoded/i.test(headerOf(request, 'content-type'));
    return isForm ? formFields(text) : {};
  }
}

function fieldsOf(value: unknown): Record<string, unknown> {
  return typeof value === 'object' && value !== null ? (value as Record<string, unknown>) : {};
}

/** A repeated field becomes a list, and so no key: the handler might read another of its values than the limiter. */
function formFields(text: string): Record<string, unknown> {
  return { ...parse(text, undefined, undefined, { maxKeys: 0 }) };
}
