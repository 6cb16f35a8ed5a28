import type { IncomingMessage, ServerResponse } from 'node:http';
import { EXPOSE, exposing } from '../../core/http/add-headers';
import { type Arrival, Gate, type Pass, type RateLimitOptions } from './gate';

/** Where limiters are stacked, the headers describe the tightest. */
const fewestRequestsLeft = new WeakMap<ServerResponse, number>();
/** A request can meet one middleware twice: on the app, and again on its route. */
const passedBy = new WeakMap<IncomingMessage, Arrival['passed']>();

/**
 * Limits Express routes. The caller's address is `request.ip`, so it follows the app's `trust proxy`.
 *
 * To read the body in `caller`, put `express.json()` first and write `expressRateLimit<express.Request>`. Middlewares
 * with the same store, `keyPrefix` and limit name share a counter, and the headers describe the tightest limit. The end
 * of an answer waits for releases and corrections, because inside Lambda nothing runs after it. There, a connected
 * function needs an adapter that hands on the event, as serverless-http does.
 */
export function expressRateLimit<Request extends IncomingMessage>(
  options: RateLimitOptions<Request> = {},
): (request: Request, response: ServerResponse, next: (error?: unknown) => void) => void {
  const gate = new Gate(options);
  const admit = async (request: Request, response: ServerResponse, gone: AbortSignal): Promise<boolean> => {
    const passed = passedBy.get(request) ?? new Map();
    passedBy.set(request, passed);
    const pass = await gate.admit(request, { signal: gone, passed, setHeader: response.setHeader.bind(response) });
    if (gone.aborted || response.headersSent) {
      if (!pass.refusal) await pass.finish();
      return false;
    }
    if (pass.refusal) {
      const { statusCode, headers, body } = pass.refusal;
      setHeaders(response, headers);
      response.statusCode = statusCode;
      response.end(body);
      return false;
    }
    const { headers, requestsLeft = Number.MAX_VALUE } = pass;
    if (Object.keys(headers).length > 0 && requestsLeft < (fewestRequestsLeft.get(response) ?? Infinity)) {
      fewestRequestsLeft.set(response, requestsLeft);
      setHeaders(response, { ...headers, [EXPOSE]: exposing('', headers) });
    }
    if (pass.needsFinish) finishBeforeEnd(response, pass);
    return true;
  };
  return (request, response, next) => {
    const client = new AbortController();
    // An earlier middleware may have taken so long that the event is past.
    if (response.destroyed) client.abort();
    response.once('close', () => client.abort());
    admit(request, response, client.signal).then(
      (admitted) => admitted && next(),
      (error) => client.signal.aborted || next(error ?? new Error('A rate limit option threw no error.')),
    );
  };
}

/** The two lists join what a CORS middleware has set. */
function setHeaders(response: ServerResponse, headers: Record<string, string>): void {
  for (const [name, value] of Object.entries(headers)) {
    const already = name === EXPOSE || name === 'Vary' ? response.getHeader(name) : undefined;
    response.setHeader(name, already === undefined ? value : exposing(`${already},${value}`, {}));
  }
}

/**
 * Holds back the end of the answer, because inside Lambda nothing runs after it. A client that hangs up does not stop
 * the route's work, so its slots stay held until the route ends or destroys the answer, or stops piping into it.
 */
function finishBeforeEnd(response: ServerResponse, pass: Pass): void {
  const end = response.end.bind(response) as (...parts: unknown[]) => ServerResponse;
  const destroy = response.destroy.bind(response);
  let ending = false;
  response.on('unpipe', () => response.destroyed && pass.finish());
  response.destroy = (error?: Error): ServerResponse => {
    pass.finish();
    return destroy(error);
  };
  response.end = (...parts: unknown[]): ServerResponse => {
    if (ending) return response;
    ending = true;
    // Fixes the headers now, so that the application sees the answer as given.
    if (!response.headersSent) response.writeHead(response.statusCode);
    pass
      .finish(response.destroyed ? undefined : response.statusCode)
      .then(() => end(...parts))
      .catch((error) => response.destroy(error));
    return response;
  };
}
