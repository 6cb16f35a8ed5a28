import { isRecord, parseJson } from '../../core/json';
import { quote } from '../../core/validate';
import { type ApiMethod, describeAuthorizer } from '../inventory/api-method';
import type { Inventory } from '../inventory/inventory';

interface Statement {
  readonly Effect?: string;
  readonly Principal?: string | { readonly AWS?: string | readonly string[] };
  readonly Action?: string | readonly string[];
  readonly Resource?: string | readonly string[];
  readonly Condition?: object;
}

const EVERY_ACTION = /^(\*|execute-api:(\*|Invoke))$/i;
const EVERY_ROUTE = /^(\*|execute-api:(\/\*)+|arn:.+:execute-api:.+:(\*|[^/]+(\/\*)+))$/;

/** An authorizer's Allow is enough where the resource policy is silent, so it would open an allow-list to everyone. */
export function resourcePolicyProblems(inventory: Inventory): string[] {
  const allows = statementsOf(inventory).filter(({ Effect }) => Effect !== 'Deny');
  if (allows.length === 0 || allows.some(allowsEveryone)) return [];
  return [
    'The resource policy of the API is an allow-list, and the Allow of an authorizer would let in callers who are not on it. Rewrite it as one statement that allows everyone, and explicit Deny statements for those to keep out.',
  ];
}

/** Describes everything besides the limiter that can make API Gateway answer ACCESS_DENIED. */
export function otherDenials(inventory: Inventory, untouched: readonly ApiMethod[]): string[] {
  const denials = untouched.flatMap(({ key, authorizer }) =>
    authorizer ? `${describeAuthorizer(authorizer)} on ${quote(key)}` : [],
  );
  const policyDenies = statementsOf(inventory).some(({ Effect }) => Effect === 'Deny');
  return policyDenies ? ['the resource policy', ...denials] : denials;
}

function allowsEveryone({ Effect, Principal, Action, Resource, Condition = {} }: Statement): boolean {
  const principals = [typeof Principal === 'object' ? Principal.AWS : Principal].flat();
  return (
    Effect === 'Allow' &&
    Object.keys(Condition).length === 0 &&
    principals.includes('*') &&
    [Action ?? []].flat().some((action) => EVERY_ACTION.test(action)) &&
    [Resource ?? []].flat().some((resource) => EVERY_ROUTE.test(resource))
  );
}

function statementsOf({ properties, document }: Inventory): Statement[] {
  return [properties.Policy, document?.['x-amazon-apigateway-policy']].flatMap((given) => {
    if (given === undefined || given === '') return [];
    const policy = typeof given === 'string' ? parseJson(given) : given;
    const statements = isRecord(policy) ? [policy.Statement ?? []].flat() : [policy];
    if (statements.every(isRecord)) return statements;
    throw new Error(
      'The resource policy of the API is not known until deployment, so it may be an allow-list that an authorizer would open. Write it as a PolicyDocument.',
    );
  });
}
