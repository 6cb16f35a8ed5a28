import type { Session } from '../session';

/** Stands for the plan of a tenant whose record names none. No plan can have this name. */
export const DEFAULT_PLAN = '(default)';

/** A credential may bring a plan of its own, so the default is never stated as fact. */
export function defaultPlanText({ limiter }: Session): string {
  const name = limiter.defaultPlan === undefined ? '' : `, ${limiter.defaultPlan}`;
  return `the default plan${name}, unless the tenant's credential names another`;
}

export function noteCreated(session: Session, tenantId: string, plan: string | undefined): void {
  const planText = plan === undefined ? defaultPlanText(session) : `plan ${plan}`;
  session.output.note(`Created tenant ${tenantId}${session.limiter.plans?.length === 0 ? '' : ` on ${planText}`}.`);
}

export function noteDisabled({ output }: Session, tenantId: string): void {
  output.note(`Tenant ${tenantId} is disabled, so its requests get 401. "tenants enable" lets it in again.`);
}
