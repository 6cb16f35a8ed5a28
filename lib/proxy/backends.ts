import type { CfnResource, Stack } from 'aws-cdk-lib';
import { longestDelayMs } from '../../core/algorithms';
import type { PolicyLimit, Settings } from '../../core/policy';
import { everyLimit } from '../../core/policy/limit-sets';
import { quote } from '../../core/validate';
import { DEFAULT_TIMEOUT_SECONDS } from '../functions/function-checks';
import type { ApiMethod, MethodDefinition } from '../inventory/api-method';
import { functionArnIn, functionAt, spellOut } from '../inventory/function-uri';
import type { TemplateReader } from '../inventory/template-reader';
import type { LimitedMethod } from '../policy/coverage';

/** A function that proxied methods of one stack invoke. */
export interface Backend {
  /** Equal for every spelling of its ARN. */
  readonly name: string;
  /** As the reader reads it. */
  readonly arn: string;
  /** That of its integrations, which already refers to it. So a proxy there closes no cycle. */
  readonly stack: Stack;
  /** Absent if it is not of this app. */
  readonly resource?: CfnResource;
  readonly methods: LimitedMethod[];
}

export const LONGEST_LAMBDA_SECONDS = 900;
const DEFAULT_GATEWAY_TIMEOUT_MS = 29_000;

export function backendsOf(methods: readonly LimitedMethod[], reader: TemplateReader): Backend[] {
  const backends = new Map<string, Backend>();
  const names = new Map<string, string>();
  for (const limited of methods) {
    const { uri, resource } = (limited.method.definition as MethodDefinition).integration;
    const [arn, { stack }] = [functionArnIn(uri) as string, resource];
    const name = names.get(arn) ?? spellOut(arn, stack, reader);
    names.set(arn, name);
    const key = `${stack.node.path} ${name}`;
    const backend = backends.get(key) ?? { name, arn, stack, resource: functionAt(arn, stack, reader), methods: [] };
    backend.methods.push(limited);
    backends.set(key, backend);
  }
  return [...backends.values()];
}

/** Why a proxy cannot stand before the method, if it cannot. */
export function obstacleTo({ key, definition }: ApiMethod, isHttpApi: boolean): string | undefined {
  const { type, uri = '', credentials, streams } = definition?.integration ?? {};
  const otherwise = isHttpApi ? 'exempt it' : 'exempt it, or give it a rule with Enforcement.AUTHORIZER';
  const cannot = (cause: string, fix: string): string =>
    `${quote(key)} cannot be proxied: ${cause}. ${fix}, or ${otherwise}.`;
  if (type === 'AWS_PROXY' && (streams || uri.endsWith('response-streaming-invocations'))) {
    return cannot('it streams its answer, and the proxy waits for a whole one', 'Let it buffer');
  }
  if (type === 'AWS_PROXY' && uri.includes('stageVariables.')) {
    return cannot(
      'a stage variable chooses its function, and a proxy may invoke only one',
      'Name the function or its alias',
    );
  }
  if (type !== 'AWS_PROXY' || functionArnIn(uri) === undefined) {
    return cannot('this app gives it no Lambda proxy integration', 'Give it one');
  }
  if (credentials === undefined) return undefined;
  return cannot('it invokes its function with a credentials role, which the proxy would bypass', 'Remove the role');
}

/** Absent where synth cannot tell. */
export function timeoutSecondsOf({ resource }: Backend, reader: TemplateReader): number | undefined {
  const { Timeout = DEFAULT_TIMEOUT_SECONDS } = resource ? reader.properties<{ Timeout?: unknown }>(resource) : {};
  return (resource && Number(Timeout)) || undefined;
}

export function limitsMetBy({ matches }: LimitedMethod, settings: Settings): [string, PolicyLimit][] {
  const ofRules = matches.flatMap(({ route }) =>
    route.limits.map(({ name, limit }): [string, PolicyLimit] => [name, limit]),
  );
  return [...(matches.every(({ route }) => route.standsAlone) ? [] : everyLimit(settings)), ...ofRules];
}

/** Finds slots that would expire under a running request, and queues for which API Gateway would not wait. */
export function timingProblems(backend: Backend, settings: Settings, reader: TemplateReader): string[] {
  const runsMs = (timeoutSecondsOf(backend, reader) ?? 0) * 1000;
  return backend.methods.flatMap((limited) => {
    const { key, definition } = limited.method;
    const waitsMs = Number(definition?.integration.timeoutMs ?? DEFAULT_GATEWAY_TIMEOUT_MS);
    const limits = limitsMetBy(limited, settings);
    const holdsMs = runsMs + Math.max(0, ...limits.map(([, limit]) => longestDelayMs(limit)));
    return limits.flatMap(([name, limit]) => {
      if ('expiryMs' in limit && limit.expiryMs < Math.min(holdsMs, LONGEST_LAMBDA_SECONDS * 1000)) {
        return `The slots of limit ${quote(name)} expire after ${limit.expiryMs} ms, but a request to ${quote(key)} may take ${holdsMs} ms. Raise the expiry to at least that.`;
      }
      if (!(longestDelayMs(limit) >= waitsMs)) return [];
      return `Limit ${quote(name)} may delay a request for ${longestDelayMs(limit)} ms, but API Gateway waits ${waitsMs} ms for ${quote(key)}. Shorten the queue or its longest wait.`;
    });
  });
}
