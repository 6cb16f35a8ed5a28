import type { Units } from '../algorithms/units';
import type { RulePolicy } from '../policy';
import { type RequestPath, readingsOf, type Segment } from './path-readings';
import { ANY_VERB, DEFAULT_ROUTE, PARAMETER } from './pattern';
import { type MergedRules, mergeRules, type ParsedRule, parseRule, type RouteDefaults } from './route';

/** A trie of path segments, so that a lookup takes the same time among 3 rules as among 3,000. */
class Node {
  /** By lower-case text, then by the text itself. */
  readonly literals = new Map<string, Map<string, Node>>();
  parameter: Node | undefined;
  readonly rules: ParsedRule[] = [];

  child(segment: string | typeof PARAMETER): Node {
    if (segment === PARAMETER) {
      this.parameter ??= new Node();
      return this.parameter;
    }
    const spellings = this.literals.get(segment.toLowerCase()) ?? new Map<string, Node>();
    const child = spellings.get(segment) ?? new Node();
    this.literals.set(segment.toLowerCase(), spellings.set(segment, child));
    return child;
  }

  collect(segments: readonly Segment[], depth: number, ignoreCase: boolean, found: ParsedRule[]): ParsedRule[] {
    const segment = segments[depth];
    for (const rule of this.rules) if (rule.parsed.rest || segment === undefined) found.push(rule);
    if (segment === undefined) return found;
    for (const [text, child] of this.literals.get(segment.text.toLowerCase()) ?? []) {
      if (text === segment.text || (ignoreCase && segment.free)) child.collect(segments, depth + 1, ignoreCase, found);
    }
    return this.parameter?.collect(segments, depth + 1, ignoreCase, found) ?? found;
  }
}

interface RouteRequest extends RequestPath {
  readonly verb: string;
  /** Whether an `ANY` method took the request, which leaves it to the backend to tell verbs apart. */
  readonly anyVerb: boolean;
}

export class RouteTable {
  private readonly root = new Node();

  constructor(
    rules: readonly RulePolicy[],
    private readonly defaults: RouteDefaults,
  ) {
    for (const rule of rules.map(parseRule)) {
      rule.parsed.segments.reduce((node, segment) => node.child(segment), this.root).rules.push(rule);
    }
  }

  /** A route for each way in which the backend might read the request. Nearly always there is one. */
  match(request: RouteRequest): MergedRules[] {
    // Frameworks answer HEAD by running the GET handler.
    const verbs = request.verb === 'HEAD' && request.anyVerb ? ['HEAD', 'GET'] : [request.verb];
    const routes = new Map<string, MergedRules>();
    for (const segments of readingsOf(request)) {
      for (const ignoreCase of segments.some((segment) => segment.free) ? [false, true] : [false]) {
        const onPath = this.root.collect(segments, 0, ignoreCase, []);
        for (const verb of verbs) {
          const rules = onPath.filter(({ parsed }) =>
            parsed.isDefault ? request.resource === DEFAULT_ROUTE : parsed.verb === verb || parsed.verb === ANY_VERB,
          );
          const id = rules.map((rule) => rule.id).join('\n');
          if (!routes.has(id)) routes.set(id, mergeRules(rules, this.defaults));
        }
      }
    }
    return [...routes.values()];
  }
}

export type Query = Readonly<Record<string, readonly string[] | undefined>>;

/** A route's cost for one query string. `include` also matches `Include` and `include[]`, as parsers commonly do. */
function costOf({ cost, queryCosts }: MergedRules, query: Query): number {
  let highest = cost;
  for (const [condition, queryCost] of Object.entries(queryCosts)) {
    const [, name, wanted] = /^([^=]*)(?:=(.*))?$/s.exec(condition.toLowerCase()) ?? [];
    const matches = Object.entries(query).some(([sentName, values = []]) => {
      const sent = sentName.toLowerCase();
      if (sent !== name && !sent.startsWith(`${name}[`)) return false;
      const choices = values.flatMap((value) => [value, ...value.split(',')]);
      return wanted === undefined || choices.some((value) => value.trim().toLowerCase() === wanted);
    });
    if (matches) highest = Math.max(highest, queryCost);
  }
  return highest;
}

/** What a request must meet, whichever of its routes the backend takes. */
interface RoutePolicy
  extends Pick<MergedRules, 'pattern' | 'cost' | 'units' | 'standsAlone' | 'onStoreFailure' | 'limits'> {
  /** Every identity that one of the routes asks for. */
  readonly identities: readonly number[];
}

export function strictestPolicy(routes: readonly MergedRules[], query: Query): RoutePolicy {
  const costs = routes.map((route) => costOf(route, query));
  const cost = Math.max(...costs);
  return {
    pattern: routes[costs.indexOf(cost)]?.pattern,
    cost,
    units: routes.length === 1 ? routes[0]?.units : highestUnits(routes),
    standsAlone: routes.every((route) => route.standsAlone) || undefined,
    onStoreFailure: (['closed', undefined, 'open'] as const).find((mode) =>
      routes.some((route) => route.onStoreFailure === mode),
    ),
    limits: routes.flatMap((route) => route.limits),
    identities: [...new Set(routes.map((route) => route.identity))],
  };
}

function highestUnits(routes: readonly MergedRules[]): Units {
  const amounts = routes.flatMap(({ units = {} }) => Object.entries(units));
  return Object.fromEntries(amounts.sort(([, a], [, b]) => a - b));
}
