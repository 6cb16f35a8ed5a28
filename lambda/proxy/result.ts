import type { HttpResult } from '../../core/http/add-headers';
import { hasStatus, withHeaders } from '../../core/http/lambda-result';
import { CLEAR_HEADER, USED_HEADER } from '../../core/http/used-header';
import { isRecord, parseJson } from '../../core/json';
import { fitsLambda } from './backend';
import type { ProxyEvent } from './event';

/** What a backend returned, as API Gateway would take it. */
export interface BackendResult {
  /** The status that the caller will see. */
  readonly status: number;
  /** The value of `X-Limiter-Used`, if there was one. */
  readonly used?: string;
  /** The same for `X-Limiter-Clear`. */
  readonly cleared?: string;
  /** The result without those headers, and with these where Lambda has room for them. */
  readonly withHeaders: (added: Record<string, string>) => unknown;
}

const FIELDS = ['statusCode', 'headers', 'multiValueHeaders', 'body', 'isBase64Encoded'];
/** Below this, a result fits with any headers, however its text has to be escaped. */
const SURELY_FITS = 1_000_000;

/** The status with which the API answers a crash, a timeout or a result that it cannot read. */
export function statusOfFailure({ version }: ProxyEvent): number {
  return version === undefined ? 502 : 500;
}

export function readResult(event: ProxyEvent, json: string): BackendResult {
  const returned = parseJson(json);
  // A runtime of the user's own can return any bytes.
  if (returned === undefined)
    return { status: statusOfFailure(event), withHeaders: () => ({ statusCode: 'unreadable' }) };
  const orElse = (fuller: unknown, plain: () => unknown): unknown =>
    json.length < SURELY_FITS || fitsLambda(JSON.stringify(fuller)) ? fuller : plain();
  if (event.version === '2.0' && !hasStatus(returned)) {
    // The backend's own text, since JavaScript would round its long numbers.
    const body = typeof returned === 'string' ? returned : json;
    const inferred = { statusCode: 200, headers: { 'Content-Type': 'application/json' }, body };
    return { status: 200, withHeaders: (added) => orElse(withHeaders(event, inferred, added), () => exactly(json)) };
  }
  if (!isRecord(returned)) return { status: statusOfFailure(event), withHeaders: () => returned };

  const [rest, used] = takeHeader(returned, USED_HEADER);
  const [result, cleared] = takeHeader(rest, CLEAR_HEADER);
  // A result that the API would refuse must not be mended by the way, so it gets no headers.
  if (!isWellFormed(event, result)) return { status: statusOfFailure(event), used, withHeaders: () => result };
  const status = Number(result.statusCode ?? 200);
  return { status, used, cleared, withHeaders: (added) => orElse(withHeaders(event, result, added), () => result) };
}

/** The result without a header, and that header's values. */
function takeHeader(returned: object, header: string): [HttpResult, string | undefined] {
  const result: Record<string, unknown> = { ...returned };
  const values = new Set<string>();
  const isNamed = ([name]: [string, unknown]): boolean => name.toLowerCase() === header.toLowerCase();
  for (const field of ['headers', 'multiValueHeaders']) {
    const headers = result[field];
    if (!isRecord(headers)) continue;
    const entries = Object.entries(headers);
    for (const value of entries.filter(isNamed).flatMap(([, own]) => own ?? [])) values.add(String(value));
    result[field] = Object.fromEntries(entries.filter((entry) => !isNamed(entry)));
  }
  return [result, values.size > 0 ? [...values].join() : undefined];
}

function isWellFormed({ version }: ProxyEvent, result: HttpResult & { readonly body?: unknown }): boolean {
  const { statusCode = version === undefined ? 200 : undefined, headers, multiValueHeaders, body } = result;
  return (
    /^[1-5]\d\d$/.test(String(statusCode)) &&
    [headers, multiValueHeaders].every((map) => isRecord(map ?? {})) &&
    typeof (body ?? '') !== 'object' &&
    (version !== undefined || Object.keys(result).every((field) => FIELDS.includes(field)))
  );
}

/** Parses JSON so that Lambda writes each number again as it was. */
function exactly(json: string): unknown {
  const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown };
  return JSON.parse(json, (_key, value, token?: { source?: string }) =>
    typeof value === 'number' && token?.source ? rawJSON(token.source) : value,
  );
}
