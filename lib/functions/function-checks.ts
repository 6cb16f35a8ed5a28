import type { CfnResource } from 'aws-cdk-lib';
import { type Function as LambdaFunction, RecursiveLoop } from 'aws-cdk-lib/aws-lambda';
import { type Limit, longestDelayMs } from '../../core/algorithms';
import { quote } from '../../core/validate';
import type { TemplateReader } from '../inventory/template-reader';

export type Workload = 'requests' | 'messages' | 'orderedMessages';

interface FunctionProperties {
  readonly Environment?: { readonly Variables?: object };
  readonly Timeout?: number | string;
  readonly RecursiveLoop?: string;
}

export const MAX_ENVIRONMENT_BYTES = 4096;
/** Stands for a value that is known only at deployment: a long generated name, or a short ARN. */
const UNKNOWN_VALUE = 'x'.repeat(80);
export const DEFAULT_TIMEOUT_SECONDS = 3;

/** Finds what would fail at deployment, or weaken a limit, in the function as the template will have it. */
export function functionProblems(
  handler: LambdaFunction,
  work: Workload,
  limits: readonly (readonly [string, Limit])[],
  reader: TemplateReader,
): string[] {
  const { path, defaultChild } = handler.node;
  const properties = reader.properties<FunctionProperties>(defaultChild as CfnResource);
  const { Environment, Timeout = DEFAULT_TIMEOUT_SECONDS } = properties;
  const problems: string[] = [];
  const bytes = Buffer.byteLength(JSON.stringify(Environment?.Variables ?? {}).replace(/«[^«»]*»/g, UNKNOWN_VALUE));
  if (bytes > MAX_ENVIRONMENT_BYTES) {
    problems.push(
      `The environment of ${path} takes about ${bytes} bytes with its limits, and Lambda allows ${MAX_ENVIRONMENT_BYTES}. Remove variables or plans, or give the middleware its limits in code.`,
    );
  }
  if (work === 'messages' && properties.RecursiveLoop !== RecursiveLoop.ALLOW) {
    problems.push(
      `Lambda's recursive loop detection would drop the messages that ${path} hands back. Remove its "recursiveLoop".`,
    );
  }
  if (typeof Timeout !== 'number') return problems;
  const timeoutMs = Timeout * 1000;
  for (const [name, limit] of limits) {
    const delayMs = longestDelayMs(limit);
    if ('expiryMs' in limit && limit.expiryMs < timeoutMs) {
      problems.push(
        `The slots of limit ${quote(name)} expire after ${limit.expiryMs} ms, but ${path} may run for ${timeoutMs} ms. Raise the expiry to at least that.`,
      );
    }
    if (work === 'requests' && delayMs >= timeoutMs) {
      problems.push(
        `Limit ${quote(name)} may delay a request for ${delayMs} ms, but ${path} times out after ${timeoutMs} ms. Shorten the queue or its longest wait, or raise the timeout.`,
      );
    }
  }
  return problems;
}
