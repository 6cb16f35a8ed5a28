import { Token } from 'aws-cdk-lib';
import { bySpecificity, covers, parsePattern, patternId } from '../../core/routes/pattern';
import { selectMethods } from '../../core/routes/request-classes';
import { quote, wholeNumber } from '../../core/validate';
import { type ApiMethod, isPreflight, route, verbsOf } from '../inventory/api-method';
import { failOn, listOf, requireResolved } from '../report';

/** One of API Gateway's own token buckets. They count requests, whatever their cost, and are best effort. */
export interface Throttle {
  /** Requests per second. May be fractional, or zero. */
  readonly rateLimit: number;

  /** The largest burst. A whole number. */
  readonly burstLimit: number;
}

/** By route pattern. */
type RouteThrottles = Readonly<Record<string, Throttle>>;

export interface MethodThrottle {
  /** Never `ANY`, which API Gateway does not accept in a throttle. */
  readonly verb: string;
  readonly path: string;
  readonly throttle: Throttle;
}

export function validateThrottle(what: string, { rateLimit, burstLimit }: Throttle): void {
  if (!Token.isUnresolved(rateLimit) && !(Number.isFinite(rateLimit) && rateLimit >= 0)) {
    throw new RangeError(`${what} has the "rateLimit" ${quote(rateLimit)}. Use a finite number, zero or more.`);
  }
  if (!Token.isUnresolved(burstLimit)) wholeNumber(`${what} has a "burstLimit" that`, burstLimit, 0, 2 ** 31 - 1);
}

export function validateRouteThrottles(owner: string, throttles: RouteThrottles = {}): void {
  const seen = new Map<string, string>();
  for (const [pattern, throttle] of Object.entries(throttles)) {
    const id = patternId(parsePattern(requireResolved("A throttle's pattern", pattern)));
    if (seen.has(id))
      throw new Error(`${quote(pattern)} and ${quote(seen.get(id))} of ${owner} are the same route. Keep one.`);
    seen.set(id, pattern);
    validateThrottle(`The throttle on ${quote(pattern)} of ${owner}`, throttle);
  }
}

/** Gives each verb of each method the throttle of the most specific pattern that means it. Skips `untouched`. */
export function methodThrottles(
  methods: readonly ApiMethod[],
  throttles: RouteThrottles = {},
  untouched: readonly ApiMethod[] = methods.filter(isPreflight),
): MethodThrottle[] {
  const keys = new Set(methods.map(({ key }) => key));
  const patterns = Object.entries(throttles)
    .map(([text, throttle]) => ({ text, throttle, parsed: parsePattern(text) }))
    .sort((a, b) => bySpecificity(a.parsed, b.parsed));
  const chosen = new Map<string, MethodThrottle>();
  const problems: string[] = [];

  for (const { text, throttle, parsed } of patterns) {
    const { whole, partial } = selectMethods(methods, parsed);
    // A throttle is set for each verb, so one verb of an ANY method can have its own.
    const targets = [...whole, ...partial]
      .filter((method) => !untouched.includes(method))
      .flatMap((method) =>
        verbsOf(method)
          .map((verb) => route(verb, method.path))
          .filter(({ key, verb }) => (key === method.key || !keys.has(key)) && [verb, 'ANY'].includes(parsed.verb)),
      );
    const split = targets.filter(({ pattern }) => !covers(parsed, pattern));
    if (split.length > 0) {
      problems.push(
        `The throttle on ${quote(text)} covers only part of ${listOf([...new Set(split.map(({ path }) => path))])}, and API Gateway throttles whole methods. Give that route a method of its own, or use a Limit.`,
      );
    } else if (targets.length === 0) {
      problems.push(`The throttle on ${quote(text)} matches no method that can have one. Correct or remove it.`);
    }
    for (const { key, verb, path } of targets) {
      if (!chosen.has(key)) chosen.set(key, { verb, path, throttle });
    }
  }
  failOn(problems);
  return [...chosen.values()];
}
