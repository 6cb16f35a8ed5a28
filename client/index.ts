import { checkOptionNames, quote, wholeNumber } from '../core/validate';
import { askedWaitMs } from './limit-headers';
import { Line } from './line';
import { pause } from './pause';
import { keepRecent } from './recent';
import { isRepeatable, isStream } from './repeatable';
import { callerOf, routeOf } from './request-keys';

export interface RateLimitedFetchOptions {
  /** Sends each attempt. It is given a `Request`. @default - the global `fetch` */
  readonly fetch?: typeof fetch;
  /** Attempts for one call, the first included. @default 5 */
  readonly maxAttempts?: number;
  /** The most that one call waits in all, for its turn and between attempts. @default 600000 */
  readonly maxWaitMs?: number;
  /** The longest single delay. A refusal that asks for more, as a used-up quota does, is returned. @default 120000 */
  readonly maxDelayMs?: number;
  /** The first back-off where the answer names no wait. It doubles with each attempt. @default 500 */
  readonly baseDelayMs?: number;
  /**
   * The request headers that tell callers apart.
   *
   * Pass `[]` if they differ on every request, as signatures do.
   *
   * @default ['Authorization', 'X-Api-Key', 'Cookie']
   */
  readonly credentialHeaders?: readonly string[];
}

const MAX_CALLERS = 1000;
const MAX_ATTEMPTS = 100;
const LONGEST_WAIT_MS = 86_400_000;
/** Added at random to a wait that the server named, so that clients refused together do not return together. */
const SPREAD_MS = 250;

/**
 * A `fetch` that slows down before it meets a limit and retries when it does. It learns, so create one and keep it.
 *
 * A request's body is held in memory until the call ends, unless it is a stream. A call that is still in line after
 * `maxWaitMs` is sent regardless, so raise that for a long batch. Headers count in whole seconds, so a bucket that
 * refills sooner is used at about its capacity each second. Under a sliding counter, the wait can take two windows.
 */
export function createRateLimitedFetch(options: RateLimitedFetchOptions = {}): typeof fetch {
  const { fetch: send, maxAttempts, maxWaitMs, maxDelayMs, baseDelayMs, credentialHeaders } = settingsOf(options);
  const lines = new Map<string, Line>();

  return async (input, init) => {
    // Like `fetch`, this copies the body and headers now, so the caller is free to change them.
    const request = new Request(input, init);
    const passedOn = optionsToPassOn(request, input, init);
    const attempts = isStream(init?.body) ? 1 : maxAttempts;
    const [caller, route] = [callerOf(request, credentialHeaders), routeOf(request)];
    let waitLeftMs = maxWaitMs;

    for (let attempt = 1; ; attempt++) {
      const line = keepRecent(lines, caller, lines.get(caller) ?? new Line(maxDelayMs), MAX_CALLERS);
      const queuedAt = performance.now();
      const flight = await line.turn(route, waitLeftMs, request.signal);
      waitLeftMs = Math.max(0, waitLeftMs - (performance.now() - queuedAt));

      let response: Response | undefined;
      let failure: unknown;
      try {
        response = await send(attempt < attempts ? request.clone() : request, passedOn);
      } catch (error) {
        failure = error;
      }
      line.land(flight, response && isFromElsewhere(response, request) ? undefined : response);

      const longestMs = Math.min(maxDelayMs, waitLeftMs);
      const askedMs = response && askedWaitMs(response);
      const backOffMs = Math.min(maxDelayMs, baseDelayMs * 2 ** (attempt - 1)) * (0.5 + Math.random() / 2);
      const repeats =
        attempt < attempts &&
        (askedMs ?? backOffMs) <= longestMs &&
        // `fetch` reports a network failure, and no abort, as a TypeError.
        (response !== undefined || (failure as Error | undefined)?.name === 'TypeError') &&
        (await isRepeatable(request.method, response));
      if (!repeats) return response ?? Promise.reject(failure);

      // An unread body holds on to its connection.
      response?.body?.cancel().catch(() => {});
      const delayMs = askedMs === undefined ? backOffMs : Math.min(longestMs, askedMs + Math.random() * SPREAD_MS);
      await pause(delayMs, request.signal).over;
      waitLeftMs -= delayMs;
    }
  };
}

function isFromElsewhere(response: Response, request: Request): boolean {
  return response.redirected && new URL(response.url).origin !== new URL(request.url).origin;
}

/** A clone loses options such as Node's `dispatcher`, and in Node follows its signal only until it is collected. */
function optionsToPassOn(request: Request, input: unknown, init: RequestInit | undefined): RequestInit {
  const { body: _body, headers: _headers, ...others } = init ?? {};
  const signal = others.signal === undefined && input instanceof Request ? input.signal : others.signal;
  // Passing any option resets the referrer.
  return { ...others, signal, referrer: request.referrer, referrerPolicy: request.referrerPolicy };
}

function settingsOf(options: RateLimitedFetchOptions): Required<RateLimitedFetchOptions> {
  const { fetch: send = (input, init) => fetch(input, init) } = options;
  const { credentialHeaders = ['Authorization', 'X-Api-Key', 'Cookie'] } = options;
  checkOptionNames(
    'createRateLimitedFetch()',
    options,
    'fetch maxAttempts maxWaitMs maxDelayMs baseDelayMs credentialHeaders',
  );
  if (typeof send !== 'function') throw new TypeError(`"fetch" is ${quote(send)}. Pass a function like fetch.`);
  if (!Array.isArray(credentialHeaders) || !credentialHeaders.every((name) => /^[\w.-]+$/.test(name))) {
    throw new TypeError('"credentialHeaders" is not a list of header names. Write it like ["X-Api-Key"].');
  }
  return {
    fetch: send,
    credentialHeaders,
    maxAttempts: wholeNumber('"maxAttempts"', options.maxAttempts ?? 5, 1, MAX_ATTEMPTS),
    maxWaitMs: wholeNumber('"maxWaitMs"', options.maxWaitMs ?? 600_000, 0, LONGEST_WAIT_MS),
    maxDelayMs: wholeNumber('"maxDelayMs"', options.maxDelayMs ?? 120_000, 0, LONGEST_WAIT_MS),
    baseDelayMs: wholeNumber('"baseDelayMs"', options.baseDelayMs ?? 500, 1, LONGEST_WAIT_MS),
  };
}
