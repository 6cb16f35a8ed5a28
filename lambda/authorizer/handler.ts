import type { APIGatewayAuthorizerResult } from 'aws-lambda';
import { forwardedHeaders } from '../../core/http/context';
import { everyLimit } from '../../core/policy/limit-sets';
import { admissionText } from '../../engine/enforcer/admission';
import { createApiInstance, type InstanceOptions } from '../../engine/enforcer/api-instance';
import type { Outcome } from '../../engine/enforcer/outcome';
import { checkedHere } from '../../engine/identities/checked-here';
import type { AuthorizerEvent } from '../../engine/identities/identity';
import { answer, requireRoomInAnswer } from './answer';

type Handler = (event: AuthorizerEvent) => Promise<APIGatewayAuthorizerResult>;

/** One Lambda instance. */
export function createHandler(options: InstanceOptions): Handler {
  const { policy, clock } = options;
  const { id, reader, enforcer } = createApiInstance(options, (identity) => checkedHere(identity, clock));
  const countsUnitsByAddress = everyLimit(policy).some(([, { by, unit }]) => by === 'ip' && unit !== undefined);
  const forwardedKeys = Object.values(forwardedHeaders(policy.headerStyles));
  const bare = JSON.stringify({ limiter: id });

  return async (event) => {
    const request = reader.read(event);
    const admission = (outcome: Outcome): string =>
      policy.connected && outcome.verdict === 'allowed'
        ? admissionText(
            id,
            outcome,
            request.route.onStoreFailure,
            countsUnitsByAddress ? request.address?.() : undefined,
          )
        : bare;
    const asked = { event, policy, method: request.method, admission, forwardedKeys };
    const outcome = await enforcer.enforce({ ...request, accept: (draft) => requireRoomInAnswer(draft, asked) });
    return answer(outcome, asked, clock());
  };
}
