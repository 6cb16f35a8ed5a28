import type { APIGatewayAuthorizerResult } from 'aws-lambda';
import { CONTEXT, NO_VALUE } from '../../core/http/context';
import type { MethodPolicy, Policy } from '../../core/policy';
import { UNSET } from '../../engine/deploy-time';
import { figuresOf, type Outcome, wouldRefuse } from '../../engine/enforcer/outcome';
import type { AuthorizerEvent, ContextValue } from '../../engine/identities/identity';
import { claimsContext, jsonBytes } from './claims-context';

/** API Gateway fails a request whose authorizer answers with more than about 8 KB. */
const MAX_RESULT_BYTES = 8000;
/** What a decision adds to the answer: a limit's name and figures, and a refusal's message. */
const DECISION_BYTES = 600;
/** How often those name the limit's unit. */
const UNIT_MENTIONS = 4;
/** And to each of the admission's bookings: its time, and a mark. */
const BOOKING_BYTES = 50;

interface Asked {
  readonly event: AuthorizerEvent;
  readonly policy: Policy;
  readonly method: MethodPolicy;
  /** The context keys that an HTTP backend gets as headers. */
  readonly forwardedKeys: readonly string[];
  readonly admission: (outcome: Outcome) => string;
}

/** Speaks API Gateway's language: Allow, Deny for 429, the error `Unauthorized` for 401, any other error for 503. */
export function answer(outcome: Outcome, asked: Asked, now: number): APIGatewayAuthorizerResult {
  const { verdict, caller } = outcome;
  if (verdict === 'unauthenticated') throw unauthorized();
  if (verdict === 'failed') throw outcome.error;

  const result = resultOf(outcome, asked, figuresOf(outcome, asked.policy, now));
  if (caller?.claims) Object.assign(result.context, claimsContext(caller.claims, MAX_RESULT_BYTES - jsonBytes(result)));
  return result;
}

/** Throws for a caller whose answer API Gateway would not take, so that such a request is never charged. */
export function requireRoomInAnswer(outcome: Outcome, asked: Asked): void {
  const bookings = asked.policy.connected ? (outcome.charges?.length ?? 0) : 0;
  const unitBytes = UNIT_MENTIONS * Math.max(0, ...Object.keys(outcome.units ?? {}).map(({ length }) => length + 12));
  const bytes = jsonBytes(resultOf(outcome, asked, {})) + DECISION_BYTES + unitBytes + bookings * BOOKING_BYTES;
  if (bytes <= MAX_RESULT_BYTES) return;
  throw new Error(
    `The caller's ids and context need an answer of ${bytes} bytes, and API Gateway takes ${MAX_RESULT_BYTES}. Shorten them.`,
  );
}

function resultOf(
  outcome: Outcome,
  { event, policy, method, admission, forwardedKeys }: Asked,
  figures: Readonly<Record<string, string>>,
): APIGatewayAuthorizerResult & { context: Record<string, ContextValue> } {
  const { verdict, caller, plan } = outcome;
  const values = {
    ...caller?.context,
    [CONTEXT.tenantId]: caller?.tenantId,
    [CONTEXT.userId]: caller?.userId,
    [CONTEXT.keyId]: caller?.keyId,
    [CONTEXT.plan]: plan,
    ...figures,
    [CONTEXT.cost]: outcome.cost?.toString(),
    [CONTEXT.wouldRefuse]: wouldRefuse(outcome).join() || undefined,
    [CONTEXT.degraded]: outcome.storeError && 'true',
    [CONTEXT.admission]: admission(outcome),
  };
  const context: Record<string, ContextValue> = {};
  // An HTTP backend would get the caller's own header where the mapped value is missing or empty.
  const noValue = method.forwardsHeaders ? NO_VALUE : '';
  for (const key of forwardedKeys) context[key] = noValue;
  for (const [key, value] of Object.entries(values)) if (value !== undefined) context[key] = value;

  const usageKey = caller?.tenantId === undefined ? policy.anonymousUsageKey : policy.plans[plan ?? '']?.usageKey;
  const usageIdentifierKey = usageKey === undefined || usageKey === UNSET ? caller?.usageIdentifierKey : usageKey;
  return {
    principalId: caller?.principalId ?? 'anonymous',
    policyDocument: {
      Version: '2012-10-17',
      Statement: [
        { Action: 'execute-api:Invoke', Effect: verdict === 'allowed' ? 'Allow' : 'Deny', Resource: resourceOf(event) },
      ],
    },
    context,
    ...(usageIdentifierKey !== undefined && { usageIdentifierKey }),
  };
}

/** A resource may have 512 characters, and the caller chooses the path. The answer is never cached, so `*` is safe. */
function resourceOf({ methodArn }: AuthorizerEvent): string {
  return /^[\w.:/-]{1,512}$/.test(methodArn) ? methodArn : `${methodArn.split('/', 3).join('/')}/*`;
}

function unauthorized(): Error {
  // Lambda logs every thrown error, and a stack trace for each bad credential would be paid for by the byte.
  return Object.assign(new Error('Unauthorized'), { stack: 'Unauthorized' });
}
