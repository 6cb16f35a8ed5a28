import { isQuotaId, type QuotaState } from '../../core/algorithms/quota/state';
import { assess, type Snapshot } from '../../core/algorithms/transition';
import { counterKey } from '../../core/policy/charges';
import type { TenantRecord } from '../../core/policy/tenant-record';
import type { AdminContext } from './context';
import { countersAt, limitsFor, readCounters } from './meters';
import type { PlanInForce } from './plans';

interface LikelyPlan {
  readonly plan?: PlanInForce;
  /** Whether it is taken from the counters, since the record names none and a credential may. */
  readonly isInferred: boolean;
}

/** The plan that the tenant's requests are most likely judged by. */
export async function likelyPlan(
  context: AdminContext,
  tenantId: string,
  tenant: TenantRecord,
  claimed?: string,
): Promise<LikelyPlan> {
  const { plans, hasCounters } = context;
  if ((claimed ?? tenant.plan) !== undefined || !plans.mayBeClaimed || !hasCounters) {
    return { plan: plans.of(tenant, claimed), isInferred: false };
  }
  const snapshot = await readCounters(
    context,
    { key: counterKey('tenant', { tenantId }) as string, shadow: false },
    [],
  );
  return { plan: plans.of(tenant, planShownBy(context, tenant, snapshot)), isInferred: true };
}

/** The plan of the last charge to a quota, or else the first whose buckets have the stored settings. */
function planShownBy(context: AdminContext, tenant: TenantRecord, snapshot: Snapshot): string | undefined {
  const { plans, clock } = context;
  const quotas = snapshot
    .counterIds()
    .filter(isQuotaId)
    .map((id) => snapshot.state(id) as QuotaState);
  const [newest] = quotas.sort((a, b) => b.latest - a.latest);
  const noted = newest?.rows.get(newest.latest)?.lastCharge?.plan;
  if (noted !== undefined && plans.names.includes(noted)) return noted;
  return plans.names.find((name) => {
    const { limits } = limitsFor(context, plans.of(tenant, name), tenant);
    const counters = countersAt(
      { key: '', shadow: false },
      limits.filter(({ owner }) => !owner),
    ).filter(({ id }) => snapshot.state(id));
    const { steps } = assess({ operation: 'charge', counters, cost: 0, now: clock(), chargedAt: clock() }, snapshot);
    return steps.length > 0 && !steps.some(({ converted }) => converted);
  });
}
