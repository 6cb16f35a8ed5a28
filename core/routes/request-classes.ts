import { ANY_VERB, bySpecificity, covers, overlaps, PARAMETER, type Pattern, patternId, VERBS } from './pattern';

interface MethodRoute {
  readonly pattern: Pattern;
}

/** Stands for all the requests that reach the same method with the same verb and match the same patterns. */
interface RequestClass<M, P> {
  readonly method: M;
  readonly verb: string;
  readonly matching: readonly P[];
}

/**
 * Lists every combination of method and patterns that some request can meet. It walks down the path, trying at each
 * depth every literal that is still in play and one that is none of them.
 *
 * A verb that a resource lacks is taken to fall through to a less specific one, which is the cautious reading.
 */
export function requestClasses<M extends MethodRoute, P extends { readonly parsed: Pattern }>(
  methods: readonly M[],
  patterns: readonly P[],
): RequestClass<M, P>[] {
  const classes: RequestClass<M, P>[] = [];
  const walk = (depth: number, liveMethods: readonly M[], livePatterns: readonly P[]): void => {
    if (liveMethods.length === 0) return;
    for (const verb of VERBS) {
      const endsHere = (pattern: Pattern): boolean =>
        pattern.segments.length <= depth && (pattern.verb === verb || pattern.verb === ANY_VERB);
      const method = liveMethods.find(({ pattern }) => endsHere(pattern));
      const matches = ({ parsed }: P): boolean =>
        endsHere(parsed) && (!parsed.isDefault || !!method?.pattern.isDefault);
      if (method) classes.push({ method, verb, matching: livePatterns.filter(matches) });
    }
    const live = [...liveMethods.map(({ pattern }) => pattern), ...livePatterns.map(({ parsed }) => parsed)];
    if (live.every(({ segments, rest }) => rest && segments.length <= depth)) return;
    for (const segment of new Set([PARAMETER, ...live.map(({ segments }) => segments[depth] ?? PARAMETER)])) {
      const continues = ({ segments, rest }: Pattern): boolean =>
        depth < segments.length ? segments[depth] === PARAMETER || segments[depth] === segment : rest;
      walk(
        depth + 1,
        liveMethods.filter(({ pattern }) => continues(pattern)),
        livePatterns.filter(({ parsed }) => continues(parsed)),
      );
    }
  };
  walk(
    0,
    methods.toSorted((a, b) => bySpecificity(a.pattern, b.pattern)),
    patterns,
  );
  return classes;
}

interface Selection<M> {
  readonly whole: readonly M[];
  /** Methods of which the pattern matches some requests and not others. */
  readonly partial: readonly M[];
}

/** The methods that a pattern means: the one that it spells, or else all that it covers. */
export function selectMethods<M extends MethodRoute>(methods: readonly M[], parsed: Pattern): Selection<M> {
  const id = patternId(parsed);
  const overlapping = methods.filter(({ pattern }) => overlaps(parsed, pattern));
  const spelled = overlapping.filter(({ pattern }) => patternId(pattern) === id);
  if (spelled.length > 0) return { whole: spelled, partial: [] };
  const reached = requestClasses(overlapping, [{ parsed }]).filter(({ matching }) => matching.length > 0);
  const whole = overlapping.filter(({ pattern }) => covers(parsed, pattern));
  return { whole, partial: [...new Set(reached.map(({ method }) => method))].filter((m) => !whole.includes(m)) };
}
