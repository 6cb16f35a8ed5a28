import { DAY_MS, HOUR_MS, type Span } from '../../core/algorithms/calendar';
import type { LogRoute } from './log-routes';
import type { LimitTally, Replay } from './replay';
import type { Requests } from './requests';

/** The refusals of one caller, on one route, by one limit. */
interface Refusals {
  readonly route: string;
  readonly limit: string;
  refused: number;
  readonly first: number;
  last: number;
}

export interface RefusedCaller {
  readonly id: string;
  /** A request that has no tenant is its address's. */
  readonly kind: 'tenant' | 'address';
  /** At the last refusal. */
  plan?: string;
  requests: number;
  refused: number;
  /** The most first. */
  readonly refusals: Refusals[];
}

export interface RouteTotals {
  readonly route: string;
  readonly exempt: boolean;
  requests: number;
  tokens: number;
  refused: number;
}

export interface Timeline {
  readonly start: number;
  readonly stepMs: number;
  readonly requests: number[];
  readonly refused: number[];
}

export interface Breakdown {
  /** Tenants, and addresses that called without one. */
  readonly callers: number;
  /** The most refused first. */
  readonly refusedCallers: readonly RefusedCaller[];
  readonly routes: readonly RouteTotals[];
  readonly timeline: Timeline;
}

const MAX_STEPS = 170;
const STEPS_MS = [
  ...[1, 5, 15, 30, 60, 120, 300, 600, 900, 1800].map((seconds) => seconds * 1000),
  ...[1, 2, 3, 6, 12, 24].map((hours) => hours * HOUR_MS),
];

/** Adds up a replay's verdicts by caller, by route and over time. */
export function breakDown(replay: Replay, requests: Requests, routes: readonly LogRoute[], span: Span): Breakdown {
  const { tenants, addresses } = requests;
  const timeline = emptyTimeline(span);
  const byName = new Map<string, RouteTotals>();
  const totalsOfRoutes = routes.map(({ name, access }) => {
    const totals = byName.get(name) ?? { route: name, exempt: access === 'exempt', requests: 0, tokens: 0, refused: 0 };
    byName.set(name, totals);
    return totals;
  });
  const requestsByCaller = new Uint32Array(tenants.names.length + addresses.names.length);
  const refusedCallers = new Map<number, RefusedCaller>();

  for (const row of replay.order) {
    const time = requests.time(row);
    const step = Math.floor((time - timeline.start) / timeline.stepMs);
    const route = totalsOfRoutes[requests.route(row)] as RouteTotals;
    increment(timeline.requests, step);
    route.requests++;
    if (route.exempt) continue;
    route.tokens += (routes[requests.route(row)] as LogRoute).cost;
    const callerId = tenants.id(row) || tenants.names.length + addresses.id(row);
    increment(requestsByCaller, callerId);
    const refusedBy = replay.refusedBy[row] as number;
    if (refusedBy === 0) continue;

    increment(timeline.refused, step);
    route.refused++;
    const caller = refusedCallers.get(callerId) ?? callerAt(requests, row);
    refusedCallers.set(callerId, caller);
    caller.plan = requests.plans.name(row) ?? caller.plan;
    addRefusal(caller, route.route, (replay.limits[refusedBy - 1] as LimitTally).name, time);
  }

  for (const [id, caller] of refusedCallers) {
    caller.requests = requestsByCaller[id] as number;
    caller.refusals.sort(mostRefusedFirst);
  }
  return {
    callers: requestsByCaller.reduce((callers, count) => callers + Math.sign(count), 0),
    refusedCallers: [...refusedCallers.values()].sort(mostRefusedFirst),
    routes: [...byName.values()].sort((a, b) => mostRefusedFirst(a, b) || b.requests - a.requests),
    timeline,
  };
}

function callerAt({ tenants, addresses }: Requests, row: number): RefusedCaller {
  const tenant = tenants.name(row);
  const id = tenant ?? addresses.name(row) ?? 'unknown';
  return {
    id,
    kind: tenant === undefined ? 'address' : 'tenant',
    plan: undefined,
    requests: 0,
    refused: 0,
    refusals: [],
  };
}

function addRefusal(caller: RefusedCaller, route: string, limit: string, time: number): void {
  const known = caller.refusals.find((refusals) => refusals.route === route && refusals.limit === limit);
  const refusals = known ?? { route, limit, refused: 0, first: time, last: time };
  if (known === undefined) caller.refusals.push(refusals);
  refusals.refused++;
  refusals.last = time;
  caller.refused++;
}

function emptyTimeline(span: Span): Timeline {
  const least = (span.end - span.start) / MAX_STEPS;
  const stepMs = STEPS_MS.find((step) => step >= least) ?? Math.ceil(least / DAY_MS) * DAY_MS;
  const start = span.start - (span.start % stepMs);
  const steps = Math.floor((span.end - start) / stepMs) + 1;
  return { start, stepMs, requests: Array(steps).fill(0), refused: Array(steps).fill(0) };
}

function increment(counts: number[] | Uint32Array, index: number): void {
  counts[index] = (counts[index] as number) + 1;
}

function mostRefusedFirst(a: { refused: number }, b: { refused: number }): number {
  return b.refused - a.refused;
}
