import { hasStatus, type RefusalResult, refusalResult, withHeaders } from '../../core/http/lambda-result';
import { CLEAR_HEADER, USED_HEADER } from '../../core/http/used-header';
import { Gate, type Pass, type RateLimitOptions } from './gate';

interface MiddyRequest<Event> {
  readonly event: Event;
  readonly context?: { readonly awsRequestId?: string };
  readonly error?: unknown;
  response?: unknown;
}

export interface MiddyMiddleware<Event> {
  before(request: MiddyRequest<Event>): Promise<RefusalResult | undefined>;
  after(request: MiddyRequest<Event>): Promise<void>;
  onError(request: MiddyRequest<Event>): Promise<void>;
}

/**
 * Limits a Middy handler. Use it last: Middy skips `after` when a later middleware answers early.
 *
 * `refundWhen` gets a thrown error's `statusCode`. The headers are added after other steps, such as a serializer. A
 * result that is a bare string, a number or a frozen object gets none.
 */
export function middyRateLimit<Event extends object>(options: RateLimitOptions<Event> = {}): MiddyMiddleware<Event> {
  const gate = new Gate(options);
  const passes = new WeakMap<object, Pass>();
  const end = async (request: MiddyRequest<Event>, statusWithoutResponse: number): Promise<void> => {
    const pass = passes.get(request);
    if (!pass) return;
    passes.delete(request);
    const { event, response } = request;
    await pass.finish(hasStatus(response) ? Number(response.statusCode) : statusWithoutResponse);
    const finished = (final: unknown): unknown => withHeaders(event, final, pass.headers);
    // Limit headers can be done without, and a report to the proxy cannot.
    const reports = !isMarkable(response) && (USED_HEADER in pass.headers || CLEAR_HEADER in pass.headers);
    if (hasStatus(response) || reports) request.response = finished(response);
    else finishLast(request, finished);
  };
  return {
    async before(request) {
      const pass = await gate.admit(request.event, { invocationId: request.context?.awsRequestId });
      if (pass.refusal) return refusalResult(request.event, pass.refusal);
      passes.set(request, pass);
      return undefined;
    },
    after: (request) => end(request, 200),
    // Middy's error handler has yet to turn a thrown 401 into an answer, and it must not be refunded as a 500.
    onError: (request) => end(request, (request.error as { statusCode?: number } | null)?.statusCode ?? 500),
  };
}

/**
 * Later steps, such as a serializer, must see a bare result as the handler returned it, and Middy has no step after the
 * last. But it resolves a promise with the final response, which calls that object's `then`. So the response of the
 * moment gets a hidden one.
 */
function finishLast(request: MiddyRequest<object>, finished: (response: unknown) => unknown): void {
  let current: unknown;
  const unmark = (): unknown => isMarkable(current) && Reflect.deleteProperty(current, 'then');
  const set = (response: unknown): void => {
    unmark();
    current = response;
    if (!isMarkable(response)) return;
    const value = (resolve: (final: unknown) => void): void => {
      unmark();
      resolve(finished(response));
    };
    // biome-ignore lint/suspicious/noThenProperty: that is how the end is noticed.
    Object.defineProperties(response, { then: { value, configurable: true } });
  };
  set(request.response);
  Object.defineProperty(request, 'response', { get: () => current, set, enumerable: true, configurable: true });
}

function isMarkable(response: unknown): response is object {
  return (
    typeof response === 'object' &&
    response !== null &&
    Object.isExtensible(response) &&
    !Object.keys(response).includes('then')
  );
}
