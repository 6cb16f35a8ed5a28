import { Token } from 'aws-cdk-lib';
import { type DeployTimeValue, type Policy, TABLE_NAME_VARIABLE, type TenantSource } from '../../core/policy';
import { digest } from '../digest';
import { MAX_ENVIRONMENT_BYTES } from './function-checks';

interface PolicyFile {
  readonly json: string;
  /** The values that the file refers to, by the names of their variables. */
  readonly environment: Readonly<Record<string, string>>;
}

/** Lambda measures the environment as JSON, which adds two pairs of quotes, a colon and a comma. */
const BYTES_PER_VARIABLE = 6;
const LONGEST_TABLE_NAME = 255;
/** How long a value can turn out at deployment, by the field that holds it. */
const LONGEST: Readonly<Record<string, number>> = {
  keyId: 10,
  clientIds: 32,
  userPoolIds: 55,
  usageKey: 56,
  anonymousUsageKey: 56,
};
const LONGEST_OTHERWISE = 256;
/** A limiter has one store, so a new host or table takes the variable of the old one, and old code can use it. */
const ONE_OF_A_KIND = ['store', 'recordTableName'];

/**
 * Writes the policy as JSON, and moves the strings that are known only at deployment to the environment.
 *
 * CloudFormation changes a function's environment and its code one after the other. So a variable is named by a digest
 * of what it means, and code of any age finds under that name what it expects, or nothing.
 */
export function policyFile(policy: Policy, expressionOf: (value: string) => string): PolicyFile {
  const environment: Record<string, string> = {};
  const meanings = new Map<string, string>();
  let bytes = TABLE_NAME_VARIABLE.length + LONGEST_TABLE_NAME + BYTES_PER_VARIABLE;

  /** `owner` is the top-level field, and `tenantPrefix` that of the identity that holds the value. */
  const replace = (value: unknown, field: string, owner: string, tenantPrefix = ''): unknown => {
    if (Array.isArray(value)) return value.map((item) => replace(item, field, owner, tenantPrefix));
    if (typeof value === 'object' && value !== null) {
      const prefix = (value as TenantSource).tenantPrefix ?? tenantPrefix;
      const fields = Object.entries(value).map(([key, child]) => [key, replace(child, key, owner || key, prefix)]);
      return Object.fromEntries(fields);
    }
    // CloudFormation expands a dynamic reference in the template, but not in an asset.
    if (typeof value !== 'string' || !(Token.isUnresolved(value) || value.includes('{{resolve:'))) return value;
    const meaning = [owner, field, tenantPrefix, ONE_OF_A_KIND.includes(owner) ? '' : expressionOf(value)].join('\n');
    const name = variableName(meaning);
    if (!meanings.has(name)) bytes += name.length + (LONGEST[field] ?? LONGEST_OTHERWISE) + BYTES_PER_VARIABLE;
    else if (meanings.get(name) !== meaning) throw new Error(`Two values share the variable ${name}. Rename either.`);
    meanings.set(name, meaning);
    environment[name] = value;
    return { $env: name } satisfies DeployTimeValue;
  };
  const json = JSON.stringify(replace(policy, '', ''));

  if (bytes > MAX_ENVIRONMENT_BYTES) {
    throw new Error(
      `The policy has ${meanings.size} values that are known only at deployment. They may take ${bytes} bytes, and Lambda's environment holds ${MAX_ENVIRONMENT_BYTES}. Use plain strings where you can, and fewer addTenant() calls, throttled plans or identities.`,
    );
  }
  return { json, environment };
}

/** Short, because the names count toward the environment's size. */
function variableName(meaning: string): string {
  return `RL${Buffer.from(digest(meaning, 64), 'hex').toString('base64').replace(/\W/g, '').slice(0, 6)}`;
}
