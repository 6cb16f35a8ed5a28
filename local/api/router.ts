import { type ApiDefinition, DEFAULT, type MethodDefinition, VERBS } from './api-definition';
import type { Stage } from './stage';

interface Route {
  readonly method: MethodDefinition;
  readonly pathParameters: Readonly<Record<string, string>>;
}

export interface Destination {
  readonly stage: Stage;
  /** Without the stage or a base path. */
  readonly routedPath: string;
  /** As functions see it: without the stage, but with a base path. */
  readonly eventPath: string;
  readonly route?: Route;
}

/** Finds the stage and method of a request. Paths are matched as sent, without percent-decoding. */
export class Router {
  private readonly narrowestFirst: readonly MethodDefinition[];

  constructor(
    private readonly api: ApiDefinition,
    private readonly stages: readonly [Stage, ...Stage[]],
  ) {
    this.narrowestFirst = api.methods.toSorted((left, right) => breadth(left).localeCompare(breadth(right)));
  }

  /** Tries `/<stage>`, then base paths, then the bare path, so a stage named `v1` does not hide `/v1/orders`. */
  find(verb: string, requestedPath: string): Destination {
    const path = withOneLeadingSlash(requestedPath);
    const under = (stage: Stage, prefix: string, isBasePath: boolean): Destination[] => {
      if (path !== `/${prefix}` && !path.startsWith(`/${prefix}/`)) return [];
      const rest = withOneLeadingSlash(path.slice(prefix.length + 1));
      const routedPath = rest || '/';
      const eventPath = isBasePath ? `/${prefix}${rest}` : routedPath;
      return [{ stage, routedPath, eventPath, route: this.route(verb, routedPath) }];
    };
    const prefixed = [
      ...this.stages.flatMap((stage) => under(stage, stage.name, false)),
      ...this.stages.flatMap((stage) => stage.basePaths.flatMap((basePath) => under(stage, basePath, true))),
    ];
    const bare = { stage: this.stages[0], routedPath: path, eventPath: path, route: this.route(verb, path) };
    return [...prefixed, bare].find(({ route }) => route) ?? prefixed[0] ?? bare;
  }

  private route(verb: string, path: string): Route | undefined {
    if (!VERBS.includes(verb)) return undefined;
    for (const method of this.narrowestFirst) {
      if (method.resourcePath === DEFAULT) return { method, pathParameters: {} };
      // On an HTTP API, a trailing slash makes another path.
      if (this.api.http && /.\/$/.test(path) && !method.resourcePath.endsWith('+}')) continue;
      const pathParameters = [verb, 'ANY'].includes(method.verb) && match(segmentsOf(method.resourcePath), path);
      if (pathParameters) return { method, pathParameters };
    }
    return undefined;
  }
}

function withOneLeadingSlash(path: string): string {
  return path.replace(/^\/+/, '/');
}

function segmentsOf(path: string): string[] {
  return path.split('/').filter(Boolean);
}

/** Sorts literals before parameters before greedy parameters, from the left, and then a verb before ANY. */
function breadth({ resourcePath, verb }: MethodDefinition): string {
  if (resourcePath === DEFAULT) return 'd';
  const ranks = segmentsOf(resourcePath).map((part) => (part.endsWith('+}') ? 'c' : part.startsWith('{') ? 'b' : 'a'));
  return `${ranks.join('')}${verb === 'ANY' ? 1 : 0}`;
}

/** A greedy parameter keeps the slashes between its segments as they were sent, and has none at either end. */
function match(pattern: readonly string[], path: string): Record<string, string> | undefined {
  const segments = [...path.matchAll(/[^/]+/g)];
  const parameters: Record<string, string> = {};
  for (const [index, part] of pattern.entries()) {
    const segment = segments[index];
    if (segment === undefined) return undefined;
    if (part.endsWith('+}'))
      return { ...parameters, [part.slice(1, -2)]: path.slice(segment.index).replace(/\/+$/, '') };
    if (part.startsWith('{')) parameters[part.slice(1, -1)] = segment[0];
    else if (part !== segment[0]) return undefined;
  }
  return pattern.length === segments.length ? parameters : undefined;
}
