import type { Limit } from '../../core/algorithms';
import { amountFor } from '../../core/algorithms/units';
import type { Policy, PolicyLimit, PolicyLimits, RulePolicy, Subject } from '../../core/policy';
import { ReplayCounters } from './counters';
import type { LogRoute } from './log-routes';
import { RequestCharges } from './request-charges';
import type { Column, Requests } from './requests';

/** One limit of the policy, and what the replay found about it. */
export interface LimitTally {
  readonly name: string;
  /** Where it is set: `plan free`, `POST /login` or `every request`. */
  readonly scope: string;
  readonly limit: PolicyLimit;
  /** The dearest request that it can meet. A smaller limit would not synthesize. */
  readonly highestCost: number;
  /** For a shadow limit, what it would have refused. */
  refused: number;
  /** One for each subject. */
  readonly peaks: number[];
  readonly sustained: number[];
}

export interface Replay {
  /** The rows by time. */
  readonly order: Uint32Array;
  readonly limits: readonly LimitTally[];
  /** By row: 0 if no limit refused the request, else one more than the limit's index. */
  readonly refusedBy: Uint32Array;
  readonly writes: number;
  readonly recordReads: number;
  /** The requests that reach a proxy, and those of them that no limit refuses. */
  readonly proxied: number;
  readonly passedOn: number;
}

/** Plays the limiter's part for every request in time order. A policy in shadow mode is enforced. */
export function replay(policy: Policy, routes: readonly LogRoute[], requests: Requests): Replay {
  const order = requests.inOrder();
  const limits = limitsOf(policy);
  const indexes = new Map<Limit, number>(limits.map(({ limit }, index) => [limit, index]));
  const tallyOf = (limit: Limit): LimitTally => limits[indexes.get(limit) as number] as LimitTally;
  const charges = new RequestCharges(policy, routes, requests);
  const lastOfTenant = lastPositions(requests.tenants, order);
  const lastSeen: Record<Subject, (row: number) => number> = {
    tenant: lastOfTenant,
    user: lastOfTenant,
    key: lastPositions(requests.keys, order),
    ip: lastPositions(requests.addresses, order),
    service: () => order.length,
  };

  let row = 0;
  const counters = new ReplayCounters({
    neededUntil: (limit) => lastSeen[tallyOf(limit).limit.by](row),
    retire({ limit, peak, busiest }) {
      tallyOf(limit).peaks.push(peak);
      if ('refill' in limit) tallyOf(limit).sustained.push(busiest);
    },
  });
  const refusedBy = new Uint32Array(order.length);
  const recordsReadAt = new Float64Array(requests.tenants.names.length);
  let [writes, recordReads, proxied, passedOn] = [0, 0, 0, 0];

  for (let position = 0; position < order.length; position++) {
    row = order[position] as number;
    const route = routes[requests.route(row)] as LogRoute;
    if (route.access === 'exempt') continue;
    const now = requests.time(row);
    const result = counters.decide(charges.of(row), now);
    counters.sweep(position);

    writes += result.writes;
    if (route.proxied) proxied++;
    if (route.proxied && !result.refusedBy) passedOn++;
    for (const limit of result.wouldRefuse) tallyOf(limit).refused++;
    if (result.refusedBy) {
      tallyOf(result.refusedBy).refused++;
      refusedBy[row] = (indexes.get(result.refusedBy) as number) + 1;
    }
    const tenant = requests.tenants.id(row);
    if (tenant > 0 && now >= (recordsReadAt[tenant] as number) + policy.recordCacheMs) {
      recordsReadAt[tenant] = now;
      recordReads += route.records;
    }
  }
  counters.sweep(Infinity);
  return { order, limits, refusedBy, writes, recordReads, proxied, passedOn };
}

export function limitsOf(policy: Policy): LimitTally[] {
  const costs = policy.rules.flatMap(({ cost = 0, queryCosts = {} }) => [cost, ...Object.values(queryCosts)]);
  const dearest = Math.max(policy.defaultCost, ...costs);
  const tallies = (scope: string, limits: PolicyLimits = {}, cost = dearest): LimitTally[] =>
    Object.entries(limits).map(([name, limit]) => ({
      name,
      scope,
      limit,
      highestCost: Math.max(
        ...[{}, ...policy.rules].map(({ units }: Partial<RulePolicy>) => amountFor(limit, { cost, units }) ?? 0),
      ),
      refused: 0,
      peaks: [],
      sustained: [],
    }));
  return [
    ...tallies('every request', policy.limits),
    ...Object.entries(policy.plans).flatMap(([name, plan]) => tallies(`plan ${name}`, plan.limits)),
    ...policy.rules.flatMap((rule) => tallies(rule.pattern, rule.limits, 1)),
  ];
}

/** For a row, the position in `order` at which its value in the column appears for the last time. */
function lastPositions(column: Column, order: Uint32Array): (row: number) => number {
  const last = new Uint32Array(column.names.length);
  order.forEach((row, position) => {
    last[column.id(row)] = position;
  });
  return (row) => last[column.id(row)] as number;
}
