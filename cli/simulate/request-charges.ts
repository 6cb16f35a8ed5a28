import type { Policy } from '../../core/policy';
import { allowanceOf } from '../../core/policy/allowance';
import { chargesFor, failedAttemptCharges, isDue, withoutSlots } from '../../core/policy/charges';
import { everyLimit } from '../../core/policy/limit-sets';
import { type KeyCharge, keyChargesOf } from '../../engine/limiter/request';
import type { LogRoute } from './log-routes';
import type { Requests } from './requests';

const MAX_REMEMBERED = 4093;

/** What the authorizer would charge for each request. Callers repeat themselves, so recent answers are kept. */
export class RequestCharges {
  private readonly recent = new Map<
    number,
    { readonly ids: readonly number[]; readonly charges: readonly KeyCharge[] }
  >();
  /** By route: the first route that is charged alike, and whether the address matters. */
  private readonly kinds: readonly { readonly twin: number; readonly byAddress: boolean }[];

  constructor(
    private readonly policy: Policy,
    private readonly routes: readonly LogRoute[],
    private readonly requests: Requests,
  ) {
    const shared = everyLimit(policy).map(([, limit]) => limit);
    const terms = routes.map(({ access, cost, units, standsAlone, limits }) =>
      JSON.stringify([access, cost, units, standsAlone, limits]),
    );
    this.kinds = routes.map(({ limits }, i) => ({
      twin: terms.indexOf(terms[i] as string),
      byAddress: [...shared, ...limits.map(({ limit }) => limit)].some(({ by }) => by === 'ip'),
    }));
  }

  of(row: number): readonly KeyCharge[] {
    const { tenants, users, keys, addresses, plans } = this.requests;
    const { twin, byAddress } = this.kinds[this.requests.route(row)] as (typeof this.kinds)[number];
    const ids = [twin, tenants.id(row), users.id(row), keys.id(row), plans.id(row), byAddress ? addresses.id(row) : 0];
    // A number is found several times sooner than the ids as text. Those that share one take turns.
    const slot = ids.reduce((hash, id) => (hash * 131 + id) % MAX_REMEMBERED, 0);
    const known = this.recent.get(slot);
    if (known?.ids.every((id, i) => id === ids[i])) return known.charges;
    const charges = this.compute(row, this.routes[twin] as LogRoute);
    this.recent.set(slot, { ids, charges });
    return charges;
  }

  private compute(row: number, route: LogRoute): readonly KeyCharge[] {
    const { tenants, users, keys, addresses, plans } = this.requests;
    const [tenantId, plan, ip] = [tenants.name(row), plans.name(row), addresses.name(row)];
    const address = ip === undefined ? undefined : (): string => ip;
    const subjects = { tenantId, userId: users.name(row), keyId: keys.name(row), address, service: true };
    const { limits } = allowanceOf(this.policy.limits, this.policy.plans[plan ?? '']?.limits, undefined, 0);
    const charges =
      route.access === 'anonymous' || tenantId !== undefined
        ? withoutSlots(chargesFor(limits, route, subjects)).filter(isDue)
        : failedAttemptCharges(limits, route, address);
    return charges.length > 0 ? keyChargesOf(charges, { store: { keepsBilling: true } }) : [];
  }
}
