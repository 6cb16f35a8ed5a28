import { validCost } from '../../core/algorithms/options';
import { validUnits } from '../../core/algorithms/units';
import { ENFORCEMENTS, FAILURE_MODES, type RulePolicy } from '../../core/policy';
import { checkWrites } from '../../core/policy/limit-sets';
import { type Pattern, parsePattern } from '../../core/routes/pattern';
import { type ParsedRule, parseRule } from '../../core/routes/route';
import { checkFlags, checkOptionNames, oneOf, quote } from '../../core/validate';
import type { IdentityDefinition } from '../identities/definition';
import type { Identity } from '../identity';
import type { RuleOptions } from '../props';
import { notEmpty, requireResolved } from '../report';
import { validateThrottle } from '../throttling/throttle';
import { compileLimits, validRefundStatuses } from './settings';

export interface Rule extends ParsedRule {
  readonly options: RuleOptions;
  /** What the authorizer and the proxies are told. */
  readonly policy: RulePolicy;
}

interface Exemption {
  readonly pattern: string;
  readonly parsed: Pattern;
}

/** Collects rules and exemptions, and checks what can be checked without the API. */
export class RuleSet {
  readonly rules: Rule[] = [];
  readonly exemptions: Exemption[] = [];
  /** The limiter's own comes first. */
  readonly identities: IdentityDefinition[] = [];

  constructor(identity: Identity) {
    this.indexOf(identity);
  }

  /** Whether any rule asks for the authorizer. */
  get usesAuthorizer(): boolean {
    return this.rules.some(({ enforcement }) => enforcement === 'authorizer');
  }

  add(pattern: string, options: RuleOptions, standsAlone?: true): void {
    const name = `rule ${quote(requireResolved("A rule's pattern", pattern))}`;
    const { id } = parseRule({ pattern });
    const [, parameter] = /\/:(\w+)/.exec(pattern) ?? [];
    if (parameter) throw new Error(`The ${name} would match only the text ":${parameter}". Write "{${parameter}}".`);
    checkOptionNames(
      name,
      options,
      'cost units queryCosts limits identity replacesAuthorizer scopes onStoreFailure throttle enforcement refundStatuses',
    );
    checkFlags({ replacesAuthorizer: options.replacesAuthorizer });
    const twin = this.rules.find((rule) => rule.id === id);
    if (twin) throw new Error(`The ${name} matches the same requests as rule ${quote(twin.pattern)}. Merge the two.`);
    if (options.replacesAuthorizer && !options.identity) {
      throw new Error(`The ${name} has "replacesAuthorizer" but no "identity". Name the identity that takes over.`);
    }
    if (options.scopes) notEmpty(`"scopes" of ${name}`, requireResolved(`"scopes" of ${name}`, options.scopes));
    if (options.throttle) validateThrottle(`The throttle of ${name}`, options.throttle);

    const policy: RulePolicy = {
      pattern,
      cost: options.cost === undefined ? undefined : validCost(`The cost of ${name}`, options.cost),
      units: options.units === undefined ? undefined : validUnits(`"units" of ${name}`, options.units),
      standsAlone,
      queryCosts: options.queryCosts && validQueryCosts(name, options.queryCosts),
      onStoreFailure:
        options.onStoreFailure && oneOf(`"onStoreFailure" of ${name}`, options.onStoreFailure, FAILURE_MODES),
      limits: options.limits && compileLimits(name, options.limits),
      identity: options.identity && this.indexOf(options.identity),
      enforcement: options.enforcement && oneOf(`"enforcement" of ${name}`, options.enforcement, ENFORCEMENTS),
      refundStatuses: validRefundStatuses(`"refundStatuses" of ${name}`, options.refundStatuses),
    };
    checkWrites(
      {},
      Object.entries(policy.limits ?? {}).map(([name, limit]) => ({ name, limit, owner: id })),
    );
    this.rules.push({ ...parseRule(policy), options, policy });
  }

  exempt(pattern: string): void {
    this.exemptions.push({ pattern, parsed: parsePattern(requireResolved('An exempt pattern', pattern)) });
  }

  uses(kind: IdentityDefinition['kind']): boolean {
    return this.identities.some((identity) => identity.kind === kind);
  }

  private indexOf(identity: Identity): number {
    const definition = identity?._definition;
    if (!definition)
      throw new Error(
        `"identity" is ${identity === undefined ? 'missing, and an API needs one' : 'not an Identity'}. Make it with a method such as Identity.apiKey().`,
      );
    if (!this.identities.includes(definition)) this.identities.push(definition);
    return this.identities.indexOf(definition);
  }
}

function validQueryCosts(name: string, queryCosts: Readonly<Record<string, number>>): Record<string, number> {
  for (const [parameter, cost] of Object.entries(queryCosts)) {
    if (!/^[^=?&\s]+(=|$)/.test(requireResolved(`A query parameter of ${name}`, parameter))) {
      throw new Error(`The ${name} prices the query parameter ${quote(parameter)}. Write "name" or "name=value".`);
    }
    validCost(`The cost of ?${parameter} in ${name}`, cost);
  }
  return { ...queryCosts };
}
