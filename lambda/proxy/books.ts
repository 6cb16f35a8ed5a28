import { keepsLedger } from '../../core/algorithms';
import { parseUsedHeader, type Totals } from '../../core/http/used-header';
import { narrowed } from '../../core/policy/charges';
import { Account, type AccountParts } from '../../engine/enforcer/account';
import type { ApiRequest } from '../../engine/enforcer/api-reader';
import { bookingsOf } from '../../engine/enforcer/bookings';
import type { Enforcer } from '../../engine/enforcer/enforcer';
import type { Outcome } from '../../engine/enforcer/outcome';
import type { Invocation } from './backend';

interface BookParts extends AccountParts {
  readonly enforcer: Enforcer;
  readonly takesCost: boolean;
}

/** How an admitted request ended. */
export interface Ending {
  readonly fate: Invocation['fate'];
  /** What the caller sees. */
  readonly status: number;
  /** The value of `X-Limiter-Used`. */
  readonly used?: string;
  /** The value of `X-Limiter-Clear`. */
  readonly cleared?: string;
}

const MAX_CLEARED = 32;
const NEVER_RAN: readonly Invocation['fate'][] = ['throttled', 'rejected', 'tooLarge'];

/** Charges what the backend reported or gives its quotas back, and frees its slots. Never rejects. */
export async function closeBooks(
  parts: BookParts,
  request: ApiRequest,
  outcome: Outcome,
  ending: Ending,
): Promise<void> {
  const totals = reportedTotals(parts, outcome, ending);
  const refunds = totals === undefined && isRefunded(request, ending);
  // Rate limits keep their charge, or a caller could make a failing backend work without end.
  const bookings = refunds ? narrowed(bookingsOf(outcome), keepsLedger) : bookingsOf(outcome);
  const account = new Account(parts, bookings, outcome, (units) =>
    parts.enforcer.unreserved(request, outcome.caller ?? {}, units),
  );
  if (totals) account.settle(totals);
  else if (refunds) account.refund();
  for (const name of new Set(ending.cleared?.split(',', MAX_CLEARED).map((own) => own.trim()))) account.clear(name);
  await account.close();
}

function reportedTotals(parts: BookParts, outcome: Outcome, { used }: Ending): Totals | undefined {
  try {
    return used === undefined ? undefined : parseUsedHeader(used, parts);
  } catch (error) {
    const { caller, plan, route } = outcome;
    parts.report({ caller, plan, route }, [{ metric: 'SettlementFailed', reason: (error as Error).message }]);
    return undefined;
  }
}

function isRefunded({ matches }: ApiRequest, { fate, status }: Ending): boolean {
  // A timeout keeps its reservation, or a slow prompt would be free.
  if (fate === 'timedOut') return false;
  return (
    NEVER_RAN.includes(fate) || matches.every(({ refundStatuses }) => refundStatuses?.includes(status) ?? status >= 500)
  );
}
