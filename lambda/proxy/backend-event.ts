import { CONTEXT } from '../../core/http/context';
import type { ContextValues } from '../../core/http/header-values';
import type { Admission } from '../../engine/enforcer/admission';
import { type Outcome, wouldRefuse } from '../../engine/enforcer/outcome';
import { fitsLambda } from './backend';
import type { ProxyEvent } from './event';

type Context = Readonly<Record<string, string | undefined>>;

const OWN_KEYS: readonly string[] = Object.values(CONTEXT).filter((key) => key.startsWith('rateLimit'));

interface Admitted {
  readonly limiter: string;
  readonly outcome: Outcome;
  readonly figures: ContextValues;
  /** Whether the backend may be a connected function, which would charge a request that has no admission. */
  readonly needsAdmission: boolean;
}

/**
 * The event as JSON, with the limiter's context. An event at Lambda's limit gets only the keys that the backend cannot
 * do without. If even those do not fit, there is none.
 */
export function admittedEvent(event: ProxyEvent, admitted: Admitted): string | undefined {
  const { limiter, outcome, figures, needsAdmission } = admitted;
  const { tenantId, userId, keyId, isFromTable } = outcome.caller ?? {};
  const caller = { tenantId, userId, keyId, plan: outcome.plan };
  const proxied = { caller, units: Object.keys(outcome.units ?? {}) };
  const admission = { [CONTEXT.admission]: JSON.stringify({ limiter, proxied } satisfies Admission) };
  const whole = withContext(event, caller, {
    ...figures,
    ...admission,
    [CONTEXT.cost]: outcome.cost?.toString(),
    [CONTEXT.wouldRefuse]: wouldRefuse(outcome).join() || undefined,
    [CONTEXT.degraded]: outcome.storeError && 'true',
  });
  if (fitsLambda(whole)) return whole;
  const least = withContext(event, isFromTable ? caller : {}, needsAdmission ? admission : {});
  return fitsLambda(least) ? least : undefined;
}

/** What the method's own authorizer says of the caller stays as the backend has always read it. It cannot set `own` keys. */
export function withContext(event: ProxyEvent, caller: Context = {}, own: Context = {}): string {
  const { requestContext } = event;
  const theirs = Object.entries(requestContext.authorizer ?? {}).filter(([key]) => !OWN_KEYS.includes(key));
  const context = { ...caller, ...Object.fromEntries(theirs), ...own };
  const authorizer = Object.keys(context).length > 0 ? context : requestContext.authorizer && {};
  return JSON.stringify({ ...event, requestContext: { ...requestContext, authorizer } });
}
