import { headersFrom } from '../../core/http/context';
import { everyLimitWith, takesCost, unitsIn } from '../../core/policy/limit-sets';
import type { ProxyPolicy } from '../../core/policy/proxy';
import { createApiInstance, type InstanceOptions } from '../../engine/enforcer/api-instance';
import { methodKeysOf } from '../../engine/enforcer/api-reader';
import { figuresOf } from '../../engine/enforcer/outcome';
import { checkedByGateway } from '../../engine/identities/checked-by-gateway';
import type { AuthorizerEvent } from '../../engine/identities/identity';
import { realSleep } from '../../engine/limiter/wait';
import { type Invocation, type Invoke, invoker } from './backend';
import { admittedEvent, withContext } from './backend-event';
import { closeBooks, type Ending } from './books';
import { asRestEvent, type ProxyEvent, wasAuthorized } from './event';
import { preflightAnswer, refusalAnswer, rejectionAnswer, tooLargeAnswer } from './own-answers';
import { type BackendResult, readResult, statusOfFailure } from './result';

type ProxyHandler = (event: ProxyEvent, context: { getRemainingTimeInMillis(): number }) => Promise<unknown>;

/** A settlement may read the tenant's record, and then write. */
const STORE_WAITS_AFTER_BACKEND = 3;

/** One Lambda instance. It decides, invokes the backend once, closes the books, and hands on the answer. */
export function createProxy(options: InstanceOptions, connect: (arn: string) => Invoke = invoker): ProxyHandler {
  const { policy, clock, report } = options;
  const own = policy.proxy as ProxyPolicy;
  const { id, reader, enforcer, limiter } = createApiInstance(options, checkedByGateway);
  const units = unitsIn(everyLimitWith(policy, policy.rules));
  const books = { ...options, limiter, enforcer, units, takesCost: takesCost(policy) };
  const invoke = connect(own.backendArn);
  const reserveMs = STORE_WAITS_AFTER_BACKEND * policy.storeTimeoutMs;

  /** An exempt method with an authorizer stays shut until the stage has that authorizer too. */
  const isExempt = (event: ProxyEvent, shaped: AuthorizerEvent): boolean => {
    const key = methodKeysOf(shaped).find((key) => policy.methods?.[key] || key in own.exempt) ?? '';
    return own.exempt[key] === false || (own.exempt[key] === true && wasAuthorized(event, shaped));
  };

  return async (event, context) => {
    const call = async (payload: string | undefined): Promise<Ending & BackendResult> => {
      const waitMs = Math.max(1, context.getRemainingTimeInMillis() - reserveMs);
      const invocation: Invocation = payload === undefined ? { fate: 'tooLarge' } : await invoke(payload, waitMs);
      if ('reason' in invocation) report({}, [{ metric: 'InvokeFailed', reason: invocation.reason }]);
      return { fate: invocation.fate, ...resultOf(event, invocation, own) };
    };
    const shaped = asRestEvent(event, own.basePaths);
    if (isExempt(event, shaped)) return (await call(withContext(event))).withHeaders({});
    const request = reader.read(shaped);
    const preflight = preflightAnswer(event, own, () =>
      request.matches.every(({ identity }) => policy.identities[identity]?.kind === 'anonymous'),
    );
    if (preflight) return preflight;

    const outcome = await enforcer.enforce({ ...request, seesEnd: true });
    const figures = figuresOf(outcome, policy, clock());
    if (outcome.verdict !== 'allowed') return refusalAnswer(event, outcome, figures, own);

    if (outcome.decision?.delayMs && !policy.shadow) await realSleep(outcome.decision.delayMs);
    const needsAdmission = policy.connected === true;
    const ending = await call(admittedEvent(event, { limiter: id, outcome, figures, needsAdmission }));
    // Lambda freezes the instance once it has answered.
    await closeBooks(books, request, outcome, ending);
    return ending.withHeaders(headersFrom(figures));
  };
}

function resultOf(event: ProxyEvent, invocation: Invocation, own: ProxyPolicy): BackendResult {
  const { fate } = invocation;
  if (invocation.fate === 'returned') return readResult(event, invocation.json);
  if (fate === 'crashed' || fate === 'timedOut')
    return { status: statusOfFailure(event), withHeaders: () => fail(fate) };
  const answer = fate === 'tooLarge' ? tooLargeAnswer(event, own) : rejectionAnswer(event, fate === 'throttled', own);
  return { status: answer.statusCode, withHeaders: () => answer };
}

/** API Gateway answers this function's failure as it did the backend's, whose message is left to its own log. */
function fail(fate: 'crashed' | 'timedOut'): never {
  const message = `The backend ${fate === 'crashed' ? 'failed' : 'timed out'}. Its own log says more.`;
  throw Object.assign(new Error(message), { name: 'BackendError', stack: message });
}
