import { holdsUntilRelease, keepsLedger, type Limit } from '../algorithms';
import type { HeaderStyle } from '../policy';
import { CONTEXT } from './context';

interface LimitFigures {
  readonly name: string;
  readonly kind: Limit['kind'];
  readonly unit?: string;
  readonly limit: number;
  readonly remaining: number;
  readonly resetMs: number;
  readonly windowMs: number;
  readonly retryAfterMs: number;
  readonly reason?: string;
}

export type ContextValues = Record<string, string>;

/** A gateway response cannot leave out a number, so there a cost that can never fit gets a long wait. */
const HOPELESS_WAIT_SECONDS = 86_400;
/** The largest integer that a structured header field can hold. */
const MAX_INTEGER = 999_999_999_999_999;

/** The values behind the limit headers, under their context keys. On a refusal, every reset names the retry moment. */
export function limitValues(figures: LimitFigures, now: number, styles: readonly HeaderStyle[]): ContextValues {
  const refused = figures.retryAfterMs > 0;
  const resetMs = refused ? advertisedWaitMs(figures) : figures.resetMs;
  const [limit, remaining, reset, window] = [
    figures.limit,
    figures.remaining,
    resetMs / 1000,
    figures.windowMs / 1000,
  ].map(integer);
  const name = figures.name.replace(/[^\w.-]/g, '_');
  const { unit } = figures;
  const isDraft12 = styles.includes('draft-12');
  return {
    [CONTEXT.name]: name,
    ...(unit && { [CONTEXT.unit]: unit }),
    [CONTEXT.limit]: `${limit}`,
    [CONTEXT.remaining]: `${remaining}`,
    [CONTEXT.reset]: `${reset}`,
    [CONTEXT.resetAt]: `${integer((now + resetMs) / 1000)}`,
    [CONTEXT.policy]: `${limit};w=${window}${unit ? `;unit=${unit}` : ''}`,
    [CONTEXT.styles]: styles.join(),
    ...((styles.includes('draft-10') || isDraft12) && {
      [CONTEXT.ietfState]: isDraft12 ? `"${name}";a=${remaining};w=${reset}` : `"${name}";r=${remaining};t=${reset}`,
      [CONTEXT.ietfPolicy]: `"${name}";q=${limit};w=${window}${unit ? `;qu="${unit}"` : ''}`,
    }),
    ...(refused && {
      ...explainRefusal(figures, unit ? `${name} on ${unit}` : name, `${reset}`),
      [CONTEXT.retryAfter]: `${reset}`,
    }),
  };
}

function advertisedWaitMs({ kind, reason, retryAfterMs }: LimitFigures): number {
  if (retryAfterMs === Infinity) return HOPELESS_WAIT_SECONDS * 1000;
  // A slot is nearly always freed long before it expires, and nobody knows when.
  return holdsUntilRelease({ kind }) && reason === 'limit' ? Math.min(retryAfterMs, 1000) : retryAfterMs;
}

function explainRefusal(
  { kind, reason, retryAfterMs, unit, remaining }: LimitFigures,
  name: string,
  seconds: string,
): ContextValues {
  const retry = `Retry in ${seconds} ${seconds === '1' ? 'second' : 'seconds'}.`;
  const answer = (code: string, message: string): ContextValues => ({
    [CONTEXT.code]: code,
    [CONTEXT.message]: message,
  });
  if (reason === 'addressBlocked') {
    return answer(
      'address_blocked',
      `Your address is blocked. ${retryAfterMs === Infinity ? 'Waiting will not help.' : retry}`,
    );
  }
  if (reason === 'noCredit')
    return answer('quota_exceeded', `The quota ${name} has too few credits left. Waiting will not help.`);
  if (retryAfterMs === Infinity) {
    return answer(
      'cost_exceeds_limit',
      `This request costs more than the limit ${name} ever allows. Waiting will not help.`,
    );
  }
  if (reason === 'degraded')
    return answer('rate_limit_exceeded', `The limit ${name} is lowered for the moment. ${retry}`);
  return keepsLedger({ kind })
    ? answer(
        'quota_exceeded',
        `The quota ${name} ${unit && remaining > 0 ? 'has too little left for this request' : 'is used up'}. ${retry}`,
      )
    : answer('rate_limit_exceeded', `The rate limit ${name} is exceeded. ${retry}`);
}

function integer(value: number): number {
  return Math.min(Math.ceil(value), MAX_INTEGER);
}
