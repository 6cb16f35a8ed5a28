import { parse as parseQuery } from 'node:querystring';
import { LRUCache } from 'lru-cache';
import type { Units } from '../../core/algorithms/units';
import type { Policy } from '../../core/policy';
import {
  ANY_VERB,
  bySpecificity,
  covers,
  DEFAULT_ROUTE,
  PARAMETER,
  parsePattern,
  VERBS,
} from '../../core/routes/pattern';
import type { RuleLimit } from '../../core/routes/route';
import { type Query, RouteTable, strictestPolicy } from '../../core/routes/route-table';
import { routeName } from '../explain/routes';
import type { Method, SynthesizedLimiter } from '../synthesized-limiter';

/** Requests that the policy treats alike. */
export interface LogRoute {
  readonly name: string;
  readonly access: 'exempt' | 'anonymous' | 'authenticated';
  readonly cost: number;
  readonly units?: Units;
  readonly standsAlone?: boolean;
  readonly limits: readonly RuleLimit[];
  /** The key and tenant records that the authorizer looks up for a caller whom it does not remember. */
  readonly records: number;
  readonly proxied?: boolean;
}

interface Match {
  readonly method: Method;
  readonly segments: readonly string[];
}

const NO_ROUTE = -1;
/** A segment that has a digit, and nothing that a backend might decode. */
const PLAIN_ID = /\/[a-z_-]*\d[\w-]*(?=\/|$)/gi;

/** Does API Gateway's part, finding the method, and leaves the rules to the authorizer's own route table. */
export class LogRouter {
  readonly routes: LogRoute[] = [];
  /** Methods that the log names only by their template, though the rules tell their paths apart. */
  readonly vagueMethods = new Set<string>();
  private readonly indexes = new Map<string, number>();
  private readonly recent = new LRUCache<string, number>({
    maxSize: 1_000_000,
    sizeCalculation: (_index, request) => request.length + 100,
  });
  private readonly policy: Policy;
  private readonly table: RouteTable;
  private readonly methods: readonly Method[];
  private readonly byKey: ReadonlyMap<string, Method>;
  private readonly prefixes: readonly (readonly string[])[];
  private readonly pricesQueries: boolean;
  /** Every segment that a method, a rule or a prefix spells out, in lower case and with its slash. */
  private readonly literals: ReadonlySet<string>;

  constructor({ policy, methods, prefixes }: SynthesizedLimiter, basePaths: readonly string[]) {
    this.policy = policy;
    this.table = new RouteTable(policy.rules, policy);
    this.methods = methods.toSorted((a, b) => bySpecificity(a.pattern, b.pattern));
    this.byKey = new Map(methods.map((method) => [method.key, method]));
    this.prefixes = [...basePaths, ...prefixes].map(segmentsOf);
    const patterns = [
      ...methods.map(({ pattern }) => pattern),
      ...policy.rules.map(({ pattern }) => parsePattern(pattern)),
    ];
    const spelled = [...patterns.flatMap(({ segments }) => segments), ...this.prefixes.flat()];
    this.literals = new Set(spelled.map((segment) => `/${segment}`.toLowerCase()));
    this.pricesQueries = policy.rules.some(({ queryCosts }) => queryCosts !== undefined);
  }

  /** An index into `routes`, unless no method takes the request. One of `resource` and `path` may be empty. */
  find(verb: string, resource: string, path: string, query: string): number | undefined {
    const priced = this.pricesQueries ? query : '';
    // Paths that differ only in such ids meet the same method and rules, so they share an entry.
    const shape = path.replace(PLAIN_ID, (id) => (this.literals.has(id.toLowerCase()) ? id : '/ '));
    const request = `${verb} ${resource} ${shape}?${priced}`;
    // `get` would reorder the cache for every line.
    let index = this.recent.peek(request);
    if (index === undefined) {
      const match = VERBS.some((known) => known === verb) ? this.match(verb, resource, path) : undefined;
      index = match ? this.indexOf(verb, match, parseQuery(priced)) : NO_ROUTE;
      this.recent.set(request, index);
    }
    return index === NO_ROUTE ? undefined : index;
  }

  private match(verb: string, resource: string, path: string): Match | undefined {
    // The log's `$default` says nothing of where the path begins.
    if (path === DEFAULT_ROUTE)
      return this.byKey.has(path) ? { method: this.byKey.get(path) as Method, segments: ['{path+}'] } : undefined;
    const named = this.methodAt(verb, resource) ?? (path.includes('{') ? this.methodAt(verb, path) : undefined);
    const whole = segmentsOf(path || resource);
    // A stage comes first, so that `/{proxy+}` does not swallow it. The bare path still finds `/v1/x` in stage `v1`.
    const readings = this.prefixes
      .filter((prefix) => prefix.every((segment, i) => segment === whole[i]))
      .map((prefix) => whole.slice(prefix.length));
    readings.push(whole);
    // Where the log names the resource, whatever stands before it in the path is a stage or a base path.
    if (named) readings.push(...whole.map((_, i) => whole.slice(i + 1)), segmentsOf(named.path));
    for (const segments of readings) {
      const request = { verb, segments, rest: false };
      const method = (named ? [named] : this.methods).find(
        ({ pattern }) => pattern.isDefault || covers(pattern, request),
      );
      if (method) return { method, segments };
    }
    return undefined;
  }

  private methodAt(verb: string, resource: string): Method | undefined {
    return this.byKey.get(`${verb} ${resource}`) ?? this.byKey.get(`${ANY_VERB} ${resource}`);
  }

  private indexOf(verb: string, { method, segments }: Match, query: NodeJS.Dict<string | string[]>): number {
    if (method.exempt) {
      return this.intern(method.key, () => ({ name: method.key, access: 'exempt', cost: 0, limits: [], records: 0 }));
    }
    const parameters: Record<string, string> = method.pattern.isDefault ? { path: segments.join('/') } : {};
    if (method.pattern.isDefault && segments[0] === '{path+}') this.noteIfVague(method);
    for (const [i, part] of segmentsOf(method.path).entries()) {
      if (method.pattern.segments[i] !== PARAMETER) continue;
      const greedy = part.endsWith('+}');
      parameters[part.slice(1, greedy ? -2 : -1)] = segments.slice(i, greedy ? undefined : i + 1).join('/');
      if (segments[i] === part) this.noteIfVague(method);
    }
    const routes = this.table.match({ verb, anyVerb: method.verb === ANY_VERB, resource: method.path, parameters });
    const values: Query = Object.fromEntries(Object.entries(query).map(([name, sent = []]) => [name, [sent].flat()]));
    const { pattern, cost, units, standsAlone, limits, identities } = strictestPolicy(routes, values);
    const id = [
      method.key,
      pattern,
      cost,
      JSON.stringify(units),
      identities,
      limits.map(({ owner, name }) => owner + name),
    ].join('\n');
    return this.intern(id, () => {
      const kinds = identities.map((index) => this.policy.identities[index]?.kind);
      const anonymous = kinds.every((kind) => kind === 'anonymous');
      return {
        name: routeName(pattern === undefined ? [method.key] : [method.key, pattern]),
        access: anonymous ? 'anonymous' : 'authenticated',
        cost,
        units,
        standsAlone,
        limits,
        proxied: routes.some(({ enforcement }) => enforcement === 'proxy'),
        records: anonymous ? 0 : kinds.includes('apiKey') ? 2 : 1,
      };
    });
  }

  private noteIfVague({ key, pattern }: Method): void {
    const splits = (rule: { pattern: string }): boolean => {
      const paths = { ...parsePattern(rule.pattern), verb: pattern.verb };
      return covers({ ...pattern, isDefault: false }, paths) && !covers(paths, pattern);
    };
    if (this.policy.rules.some(splits)) this.vagueMethods.add(key);
  }

  private intern(id: string, make: () => LogRoute): number {
    const index = this.indexes.get(id) ?? this.routes.push(make()) - 1;
    this.indexes.set(id, index);
    return index;
  }
}

function segmentsOf(path: string): string[] {
  return path.split('/').filter((segment) => segment !== '');
}
