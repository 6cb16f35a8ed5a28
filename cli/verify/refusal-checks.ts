import { retryAfterMs } from '../../client/limit-headers';
import { parseJson } from '../../core/json';
import { type Check, type Finding, fail, notChecked, onRefusal, pass } from './finding';
import { type Observations, RESPELL_MIN_WAIT_MS } from './observe';
import { errorOf, isBehindProxy, isNativeRefusal, type ProbeReply, succeeded } from './probe';

/** What a 429 tells the caller, and whether that is true. */
export const REFUSAL_CHECKS: readonly Check[] = [
  { id: 'retry-after', title: "Retry-After is the limiter's own", run: onRefusal(retryAfter) },
  { id: 'wait', title: 'After that wait, a request passes', run: onRefusal(waited) },
  { id: 'refusal-headers', title: 'A 429 has limit headers', run: onRefusal(limitHeaders) },
  { id: 'refusal-body', title: 'A 429 has a JSON body', run: onRefusal(jsonBody) },
  { id: 'path-spelling', title: 'A percent-encoded path is limited too', run: onRefusal(respelled) },
  { id: 'gateway-throttle', title: "API Gateway's own 429 has Retry-After", run: nativeRefusal },
];

function retryAfter(refusal: ProbeReply): Finding {
  const { figures, headers } = refusal;
  const value = headers.get('Retry-After');
  if (value === null) return fail('it is missing');
  if (!/^[1-9]\d*$/.test(value)) return fail('it is not a whole number of seconds above 0');
  const seconds = Number(value);
  const inBody = errorOf(refusal).retry_after_seconds;
  const constant = 'so it may be a constant';
  if (typeof inBody === 'number' && inBody !== seconds)
    return fail(`${value} s, but the body says ${inBody}, ${constant}`);
  // A reset in Unix time is rounded twice, and read against the Date header.
  if (figures && Math.abs(figures.resetMs - seconds * 1000) >= figures.roundingMs) {
    return fail(`${value} s, but the limit resets in ${Math.round(figures.resetMs / 1000)}, ${constant}`);
  }
  return figures || typeof inBody === 'number' ? pass(`${value} s`) : notChecked(`${value} s, with nothing to compare`);
}

function waited({ headers }: ProbeReply, { afterWait }: Observations): Finding {
  const waitMs = retryAfterMs(headers);
  if (waitMs === undefined) return notChecked('needs Retry-After');
  if (afterWait === undefined) return notChecked(`${waitMs / 1000} s is more than --max-wait`);
  const shown = `${afterWait.status} after ${waitMs / 1000} s`;
  if (isNativeRefusal(afterWait)) return notChecked(`${shown}, from API Gateway itself`);
  return succeeded(afterWait) ? pass(shown) : fail(`${shown}: the wait is too short, or others use this key's limit`);
}

function limitHeaders({ figures, headers }: ProbeReply, { first }: Observations): Finding {
  // The structured header holds double quotes, which a gateway might escape.
  const structured = headers.get('RateLimit');
  if (structured !== null && !/^"[\w.-]+";/.test(structured)) return fail('the quotes in RateLimit did not survive');
  if (figures) return pass(`${figures.remaining} of ${figures.limit} left`);
  if (first.figures) return fail('they are missing or malformed, though a success has them');
  return notChecked('there are none; is "headerStyles" empty?');
}

function jsonBody(refusal: ProbeReply): Finding {
  if (parseJson(refusal.body) === undefined) return fail('it is not JSON');
  if (refusal.body.includes('$context')) return fail('a $context variable was not filled in');
  const { limit } = errorOf(refusal);
  if (limit === '') return fail("it lacks the authorizer's context, so the denial came from elsewhere");
  return pass(typeof limit === 'string' ? `it names the limit ${JSON.stringify(limit)}` : 'in a shape of its own');
}

function respelled(_refusal: ProbeReply, seen: Observations): Finding {
  if (seen.respelled === undefined) {
    return notChecked(`needs a wait of ${RESPELL_MIN_WAIT_MS / 1000} s or more, and a path that ends in a word`);
  }
  const { status } = seen.respelled;
  return succeeded(seen.respelled) ? fail(`${status} while the plain path is refused`) : pass(`${status}`);
}

function nativeRefusal({ answers, target }: Observations): Finding {
  const refusal = answers.find(isNativeRefusal);
  if (refusal === undefined) return notChecked('no stage throttle, usage plan or WAF rule was reached');
  const waitMs = retryAfterMs(refusal.headers);
  if (waitMs === undefined && isBehindProxy(target, refusal))
    return notChecked("the proxy leaves API Gateway's own answers as they are");
  return waitMs === undefined ? fail('it is missing') : pass(`${waitMs / 1000} s`);
}
