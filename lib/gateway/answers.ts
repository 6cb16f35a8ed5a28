import { CONTEXT, headerSources } from '../../core/http/context';
import { UNAUTHORIZED, UNAVAILABLE } from '../../core/http/errors';
import type { HeaderStyle } from '../../core/policy';
import type { Headers } from './cors';

/** What the limiter wants one type of gateway response to say. */
export interface ResponseSpec {
  readonly type: string;
  readonly status: string;
  /** The status that API Gateway gives this type by itself. */
  readonly nativeStatus: string;
  readonly headers: Headers;
  readonly body: string;
  /** Whether this body prevails even over one that the user wrote for the same status. */
  readonly bodyIsChosen?: boolean;
}

interface AnswerOptions {
  readonly headerStyles: readonly HeaderStyle[];
  readonly refusalBody?: string;
  readonly hasUnits?: boolean;
  /** Whether a denial can come from elsewhere, and so without the authorizer's context. */
  readonly contextMayBeAbsent: boolean;
}

/** API Gateway does not say when its own quota starts again. */
const NATIVE_QUOTA_RETRY_SECONDS = 3600;

export function answers(options: AnswerOptions): ResponseSpec[] {
  const unavailable = (type: string): ResponseSpec => ({
    type,
    status: '503',
    nativeStatus: '500',
    headers: { 'Retry-After': "'1'" },
    body: errorBody(UNAVAILABLE.code, UNAVAILABLE.message, { wait: '1' }),
  });
  const native = (type: string, code: string, message: string, wait: number): ResponseSpec => ({
    type,
    status: '429',
    nativeStatus: '429',
    headers: { 'Retry-After': `'${wait}'` },
    body: errorBody(code, message, { limit: 'gateway', wait: String(wait) }),
  });
  return [
    refusal(options),
    {
      type: 'UNAUTHORIZED',
      status: '401',
      nativeStatus: '401',
      headers: {},
      body: errorBody(UNAUTHORIZED.code, UNAUTHORIZED.message),
    },
    unavailable('AUTHORIZER_FAILURE'),
    unavailable('AUTHORIZER_CONFIGURATION_ERROR'),
    native('THROTTLED', 'rate_limit_exceeded', 'Too many requests.', 1),
    native('QUOTA_EXCEEDED', 'quota_exceeded', 'The quota is used up.', NATIVE_QUOTA_RETRY_SECONDS),
  ];
}

function refusal({ headerStyles, refusalBody, hasUnits, contextMayBeAbsent }: AnswerOptions): ResponseSpec {
  const variable = (key: string): string => `$context.authorizer.${key}`;
  const sources = Object.entries({ 'Retry-After': CONTEXT.retryAfter, ...headerSources(headerStyles, hasUnits) });
  // 7 becomes 70e-1, which is 7. An absent value becomes 0e-1, which is still JSON.
  const wait = contextMayBeAbsent ? `\${context.authorizer.${CONTEXT.retryAfter}}0e-1` : variable(CONTEXT.retryAfter);
  return {
    type: 'ACCESS_DENIED',
    status: '429',
    nativeStatus: '403',
    headers: Object.fromEntries(sources.map(([header, key]) => [header, `context.authorizer.${key}`])),
    body:
      refusalBody ??
      errorBody(variable(CONTEXT.code), variable(CONTEXT.message), {
        limit: variable(CONTEXT.name),
        unit: hasUnits ? variable(CONTEXT.unit) : undefined,
        wait,
      }),
    bodyIsChosen: refusalBody !== undefined,
  };
}

interface ErrorDetails {
  readonly limit?: string;
  readonly unit?: string;
  readonly wait?: string;
  readonly requestId?: string;
}

/** The default id is the extended one, because a caller can choose the plain `requestId`. */
export function errorBody(code: string, message: string, details: ErrorDetails = {}): string {
  const { limit, unit, wait, requestId = '$context.extendedRequestId' } = details;
  const fields = [
    `"code":"${code}"`,
    `"message":"${message}"`,
    ...(limit === undefined ? [] : [`"limit":"${limit}"`]),
    ...(unit === undefined ? [] : [`"unit":"${unit}"`]),
    ...(wait === undefined ? [] : [`"retry_after_seconds":${wait}`]),
    `"request_id":"${requestId}"`,
  ];
  return `{"error":{${fields.join(',')}}}`;
}
