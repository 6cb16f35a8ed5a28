import type { Quota } from './limit';
import { allowanceAt, countedIn, heldOver, ofAllowance, openingOf, type QuotaState, type Row } from './state';

/** An amount for each source of a quota, in the order in which they are spent. */
export interface Sources {
  readonly allowance: number;
  readonly credits: number;
  readonly overage: number;
}

/** One period's books. */
export interface Statement {
  /** The limit and the top-ups. */
  readonly allowance: number;
  /** What counts against each source. */
  readonly spent: Sources;
  readonly left: Sources;
}

/** Whether there is more to spend than the allowance. */
export function hasSources({ credits, overage }: Quota): boolean {
  return Boolean(credits || overage);
}

export function total({ allowance, credits, overage }: Sources): number {
  return allowance + credits + overage;
}

/** The books at `at` of the period whose row has this key. */
export function statementOf(limit: Quota, state: QuotaState, key: number, at: number): Statement {
  const { fromCredits = 0, overage = 0 } = state.rows.get(key) ?? {};
  const opening = openingOf(state, key);
  const allowance = allowanceAt(limit, state.spec, at) + opening.extra;
  const spent = {
    allowance: countedIn(state, key) + heldOver(state, key, at, 'counted'),
    credits: fromCredits,
    overage: overage + (opening.overage ?? 0) + heldOver(state, key, at, 'overage'),
  };
  const left = {
    allowance: Math.max(0, allowance - spent.allowance),
    credits: Math.max(0, (limit.credits ?? 0) - (state.creditsSpent ?? 0)),
    overage: Math.max(0, (limit.overage ?? 0) - spent.overage),
  };
  return { allowance, spent, left };
}

/** Which sources pay for a cost. What fits in none is overage where that is allowed, else a debt on any credits. */
export function draw(limit: Quota, left: Sources, cost: number): Sources {
  if (!hasSources(limit)) return { allowance: cost, credits: 0, overage: 0 };
  const allowance = Math.min(cost, left.allowance);
  const credits = limit.overage ? Math.min(cost - allowance, left.credits) : cost - allowance;
  return { allowance, credits, overage: cost - allowance - credits };
}

/** Which sources get a refund: the last one first. */
export function reversal(row: Row, amount: number): Sources {
  const overage = Math.min(amount, row.overage ?? 0);
  const credits = Math.min(amount - overage, row.fromCredits ?? 0);
  return { allowance: Math.min(amount - overage - credits, ofAllowance(row)), credits, overage };
}

/** The row with the amounts added, or taken off. */
export function withDrawn(row: Row, drawn: Sources, sign: 1 | -1): Row {
  // Most rows have only an allowance, and taking a row apart is slow.
  const isPlain = row.fromCredits === undefined && row.overage === undefined && drawn.credits + drawn.overage === 0;
  if (isPlain) return Object.assign({}, row, { used: (row.used ?? 0) + sign * drawn.allowance });
  const { used = 0, fromCredits = 0, overage = 0, ...rest } = row;
  const [credits, over] = [fromCredits + sign * drawn.credits, overage + sign * drawn.overage];
  return {
    ...rest,
    used: used + sign * total(drawn),
    ...(credits > 0 && { fromCredits: credits }),
    ...(over > 0 && { overage: over }),
  };
}

export function withCreditsSpent(state: QuotaState, more: number): QuotaState {
  return more === 0 ? state : { ...state, creditsSpent: (state.creditsSpent ?? 0) + more };
}
