import { type RefusalResult, refusalResult, statusOf, withHeaders } from '../../core/http/lambda-result';
import { returningHandler } from '../headers/async-handler';
import { Gate, type RateLimitOptions } from './gate';
import { isResponseStream, stream } from './streaming';

/**
 * Limits a Lambda handler behind a REST API, an HTTP API, a function URL or a load balancer. One that streams its
 * response sets the limit headers itself, from `rateLimitHeaders(event)`.
 *
 * The handler must return its answer, and its own headers win. For one that streams, slots are held until the stream is
 * over, and `refundWhen` is asked only if it throws.
 */
export function withRateLimit<Event extends object, Rest extends unknown[], Result>(
  // biome-ignore lint/suspicious/noConfusingVoidType: the Handler type of @types/aws-lambda includes it.
  handler: (event: Event, ...rest: Rest) => Promise<Result> | Result | void,
  options: RateLimitOptions<Event> = {},
): (event: Event, ...rest: Rest) => Promise<Result | RefusalResult> {
  const handle = returningHandler(handler);
  const gate = new Gate(options);
  const limited = async (event: Event, ...rest: Rest): Promise<Result | RefusalResult> => {
    const [response] = rest;
    const context = (isResponseStream(response) ? rest[1] : rest[0]) as { awsRequestId?: string } | undefined;
    const pass = await gate.admit(event, { invocationId: context?.awsRequestId });
    if (isResponseStream(response)) return (await stream(pass, response, () => handle(event, ...rest))) as Result;
    if (pass.refusal) return refusalResult(event, pass.refusal);
    let statusCode = 500;
    try {
      const result = (await handle(event, ...rest)) as Result;
      statusCode = statusOf(event, result);
      return withHeaders(event, result, pass.headers) as Result;
    } finally {
      // Lambda freezes the instance once this returns.
      await pass.finish(statusCode);
    }
  };
  // `awslambda.streamifyResponse` marks a handler with symbols.
  for (const mark of Object.getOwnPropertySymbols(handler)) Reflect.set(limited, mark, Reflect.get(handler, mark));
  return limited;
}
