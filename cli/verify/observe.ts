import { setTimeout as sleep } from 'node:timers/promises';
import { retryAfterMs } from '../../client/limit-headers';
import { isNativeRefusal, isRefusal, Probe, type ProbeReply, succeeded, type Target } from './probe';

export interface Bounds {
  /** Of requests that carry the key. */
  readonly maxRequests: number;
  readonly maxWaitSeconds: number;
  /** Whether to use up a limit that takes half a day or more to come back. */
  readonly exhaustQuota: boolean;
}

/** The attempt to reach a limit. */
export interface Drain {
  /** The first request's answer, and all others that succeeded. */
  readonly passed: readonly ProbeReply[];
  readonly elapsedMs: number;
  readonly refusal?: ProbeReply;
  /** Why there is no refusal. */
  readonly gaveUp?: string;
}

/** All that a run saw. What is absent was not tried. */
export interface Observations {
  readonly target: Target;
  readonly withoutKey: ProbeReply;
  readonly withWrongKey: ProbeReply;
  readonly preflight?: ProbeReply;
  readonly first: ProbeReply;
  readonly drain?: Drain;
  /** The same route with a percent-encoded letter, while the limit was used up. */
  readonly respelled?: ProbeReply;
  readonly afterWait?: ProbeReply;
  /** Every answer to a request with the key. */
  readonly answers: readonly ProbeReply[];
}

const DRAIN_SECONDS = 60;
const AT_ONCE = 16;
const SINGLE_TRIES = 3;
/** For the single tries, the other spelling and the request after the wait. */
const RESERVED_REQUESTS = SINGLE_TRIES + 2;
const LONG_WINDOW_SECONDS = 12 * 3600;
/** With a shorter wait, a token may come back while the other spelling is tried. */
export const RESPELL_MIN_WAIT_MS = 3000;

export async function observe(target: Target, bounds: Bounds): Promise<Observations> {
  const probe = new Probe(target);
  // These come first, since a limit by address would answer them with 429 afterwards.
  const withoutKey = await probe.withoutKey();
  const withWrongKey = await probe.withWrongKey();
  const preflight = target.origin === undefined ? undefined : await probe.preflight();
  const startedAt = performance.now();
  const first = await probe.withKey();
  const seen = { target, withoutKey, withWrongKey, preflight, first, answers: probe.answers };
  if (!succeeded(first) && first.status !== 429) return seen;

  const gaveUp = await spendUntilRefused(probe, bounds, startedAt);
  const refusal = gaveUp === undefined ? await latestRefusal(probe) : undefined;
  const refusedAt = performance.now();
  const drain = { passed: probe.answers.filter(succeeded), elapsedMs: refusedAt - startedAt, refusal, gaveUp };
  const waitMs = refusal && retryAfterMs(refusal.headers);
  if (waitMs === undefined) return { ...seen, drain };

  const otherSpelling = waitMs >= RESPELL_MIN_WAIT_MS ? respell(target.url) : undefined;
  const respelled = otherSpelling && (await probe.withKey(otherSpelling));
  if (waitMs > bounds.maxWaitSeconds * 1000) return { ...seen, drain, respelled };
  await sleep(Math.max(0, refusedAt + waitMs - performance.now()));
  return { ...seen, drain, respelled, afterWait: await probe.withKey() };
}

/** The most tokens that can have come back in that time. Unknown where the rounded window hides the rate. */
export function refillBound({ figures, windowSeconds = 0 }: ProbeReply, elapsedMs: number): number {
  return figures && windowSeconds > 1 ? (figures.limit * elapsedMs) / 1000 / (windowSeconds - 1) : Infinity;
}

/** Whether the remaining count stands still, though more requests passed than refills explain. */
export function isFrozen([first, ...later]: readonly ProbeReply[], elapsedMs: number): boolean {
  const unchanged = later.every(({ figures }) => figures?.remaining === first?.figures?.remaining);
  return first !== undefined && unchanged && later.length > refillBound(first, elapsedMs) + 1;
}

/** Returns why it stopped, if not for a refusal. */
async function spendUntilRefused(probe: Probe, bounds: Bounds, startedAt: number): Promise<string | undefined> {
  const send = (count: number): Promise<ProbeReply[]> =>
    Promise.all(Array.from({ length: count }, () => probe.withKey()));
  while (!probe.answers.some(isRefusal)) {
    const elapsedMs = performance.now() - startedAt;
    const left = bounds.maxRequests - RESERVED_REQUESTS - probe.spent;
    const passed = probe.answers.filter(succeeded);
    const quota = bounds.exhaustQuota ? undefined : passed.find(isLongLived)?.figures;
    if (quota) {
      // Two more show whether requests are counted. One costs at most what is gone, so they cannot use it up.
      if (passed.length === 1 && quota.remaining >= quota.limit * 0.75) await send(2);
      return 'the tightest limit takes half a day or more to come back; --exhaust-quota uses it up';
    }
    if (isFrozen(passed, elapsedMs)) return 'requests are not counted';
    if (probe.answers.some((answer) => !succeeded(answer) && !isNativeRefusal(answer))) return 'a request failed';
    if (left <= 0 || requestsToGo(passed) > left) {
      return `no limit is reached within ${bounds.maxRequests} requests; raise --max-requests, or use a key with a smaller limit`;
    }
    if (elapsedMs > DRAIN_SECONDS * 1000) return `no limit was reached within ${DRAIN_SECONDS} s`;
    await send(Math.min(AT_ONCE, left));
  }
  return undefined;
}

/** A refusal's wait holds only if no request passed after it, which in a crowd cannot be told. */
async function latestRefusal(probe: Probe): Promise<ProbeReply | undefined> {
  for (let tried = 0; tried < SINGLE_TRIES; tried++) {
    const answer = await probe.withKey();
    if (isRefusal(answer)) return answer;
  }
  return probe.answers.findLast(isRefusal);
}

function isLongLived({ figures, windowSeconds }: ProbeReply): boolean {
  return figures !== undefined && (windowSeconds ?? figures.resetMs / 1000) >= LONG_WINDOW_SECONDS;
}

/** By how fast the remaining count has fallen so far. Zero if the headers do not tell. */
function requestsToGo(passed: readonly ProbeReply[]): number {
  const counts = passed.flatMap(({ figures }) => figures?.remaining ?? []);
  if (counts.length < 2) return 0;
  const lowest = Math.min(...counts);
  return lowest / Math.max(1, (Math.max(...counts) - lowest) / (counts.length - 1));
}

function respell(url: URL): URL | undefined {
  const encoded = new URL(url);
  encoded.pathname = url.pathname.replace(/(?<!%.?)[a-z](?=[^a-z/]*\/?$)/i, (c) => `%${c.charCodeAt(0).toString(16)}`);
  return encoded.href === url.href ? undefined : encoded;
}
