import { canBeSettled } from '../../core/algorithms';
import type { FailureMode, Policy, PolicyLimit } from '../../core/policy';
import {
  type Charge,
  chargesFor,
  failedAttemptCharges,
  failureModeFor,
  isDue,
  type KeyOf,
  narrowed,
  type RouteTerms,
  withoutSlots,
} from '../../core/policy/charges';
import { type Principal, Unauthenticated, UnknownSigningKey } from '../identities/identity';
import { isOutage } from '../limiter/call-runner';
import { Deadline } from '../limiter/deadline';
import type { HeadStart } from '../limiter/early-writes';
import type { Limiter } from '../limiter/limiter';
import { WaitTimeoutError } from '../limiter/wait';
import { type Applied, NONE_APPLIED } from '../tenants/controls';
import { BadKeyRecord, type Directory, type TenantLookup } from '../tenants/directory';
import { isUsableId } from '../tenants/records';
import { type CallerTerms, callerTermsOf, type Tenancy } from './caller-terms';
import type { Outcome } from './outcome';
import { blockedOutcome, exempted, shadowed } from './under-controls';

type EnforcedPolicy = Pick<
  Policy,
  'limits' | 'plans' | 'defaultPlan' | 'shadow' | 'storeTimeoutMs' | 'onRecordFailure'
>;

interface EnforcerOptions {
  readonly policy: EnforcedPolicy;
  readonly limiter: Limiter;
  /** Absent where tenants have no records. */
  readonly directory?: Directory;
  readonly keyOf?: KeyOf;
  readonly clock: () => number;
  readonly report: (outcome: Outcome) => void;
}

/** A request as the authorizer, the middleware or a queue's consumer has read it from its event. */
export interface EnforcedRequest {
  readonly route: RouteTerms & { readonly name?: string };
  readonly address?: () => string;
  /** Who is calling, or how to check the credential that says so. */
  readonly caller: Principal | ((deadline: Deadline, expect: (caller: Principal) => void) => Promise<Principal>);
  /** Whether its end will be seen. If not, it takes no slots. */
  readonly seesEnd: boolean;
  /** Set to wait this long for a turn, instead of being refused. */
  readonly waitMs?: number;
  /** Is shown the outcome that an admission would have, before anything is charged. It may throw to fail the request. */
  readonly accept?: (outcome: Outcome) => void;
}

/** What one request has under way. */
interface Attempt {
  readonly request: EnforcedRequest;
  readonly deadline: Deadline;
  /** The tenant's record, if it was asked for before the credential had been checked. */
  lookup?: { readonly tenantId?: string; readonly found: Promise<TenantLookup> };
  headStart?: HeadStart;
}

/** Judges requests, wherever they arrive: caller, tenant's record, plan, charges, decision, metrics. */
export class Enforcer {
  constructor(private readonly options: EnforcerOptions) {}

  /** Never rejects: a failure is an outcome too. */
  async enforce(request: EnforcedRequest): Promise<Outcome> {
    const { policy, directory, limiter, report } = this.options;
    const deadline = new Deadline(policy.storeTimeoutMs);
    const refreshing = directory?.controlsReader.refresh();
    const attempt: Attempt = { request, deadline };
    const judged = await this.judge(attempt);
    // Lambda freezes the instance once it has answered.
    if (attempt.headStart) await limiter.abandon(attempt.headStart);
    if (attempt.lookup ?? refreshing) await Promise.allSettled([refreshing, attempt.lookup?.found]);
    const outcome = {
      ...judged,
      route: request.route.name,
      cost: request.route.cost,
      units: request.route.units,
      controlsInForce: this.controlsOn(undefined).count || undefined,
      storeMs: deadline.spentMs || undefined,
    };
    report(outcome);
    return outcome;
  }

  /** Takes the slots that the authorizer left to a connected function. Never rejects, and reports nothing. */
  async takeSlots(slots: readonly Charge[], onStoreFailure: FailureMode | undefined): Promise<Outcome> {
    const { policy } = this.options;
    const mode = failureModeFor({ cost: 1, limits: [], onStoreFailure }, slots, false);
    const terms = { deadline: new Deadline(policy.storeTimeoutMs), served: policy.shadow };
    const outcome = await this.charge(slots, mode, terms).catch((error) => failed({}, error));
    return { ...outcome, caller: { tenantId: slots[0]?.tenantId }, plan: slots[0]?.plan };
  }

  /** Charges of nothing, for the limits of units that a request did not reserve and is now settling. */
  async unreserved(
    { route, address }: Pick<EnforcedRequest, 'route' | 'address'>,
    caller: Principal,
    named: readonly string[],
  ): Promise<Charge[]> {
    const { policy, keyOf } = this.options;
    const found = this.callerTermsOf(caller, route, await this.lookUp(caller, new Deadline(policy.storeTimeoutMs)));
    const [{ limits }, { plan }] = [found.terms, found.tenancy];
    const units = Object.fromEntries(named.map((unit) => [unit, 0]));
    const isNamed = ({ unit = '' }: PolicyLimit): boolean => named.includes(unit);
    const own = Object.fromEntries(Object.entries(limits).filter(([, limit]) => isNamed(limit)));
    const charges = chargesFor(
      own,
      { ...found.terms.route, units },
      { ...caller, address, service: true },
      plan,
      keyOf,
    );
    return narrowed(exempted(charges, this.controlsOn(address)), (limit) => isNamed(limit) && canBeSettled(limit));
  }

  private async judge(attempt: Attempt): Promise<Outcome> {
    const { request, deadline } = attempt;
    const { route, address, caller: source } = request;
    let tenancy: Tenancy = {};
    try {
      const early = await this.screen(request, deadline);
      if (early) return early;

      const caller =
        typeof source === 'function' ? await source(deadline, (last) => this.startAhead(attempt, last, true)) : source;
      if (attempt.lookup === undefined) this.startAhead(attempt, caller, false);
      const { lookup } = attempt;
      const found = lookup && lookup.tenantId === caller.tenantId ? lookup.found : this.lookUp(caller, deadline);
      const callerTerms = this.callerTermsOf(caller, route, await found);
      tenancy = callerTerms.tenancy;
      if (callerTerms.disabled) throw new Unauthenticated('tenant is disabled');

      const controls = await this.freshControlsOn(address, deadline);
      if (controls.address?.kind === 'block') return blockedOutcome(controls.address, this.options.clock());
      const { charges, due, mode } = this.price(request, callerTerms, controls);
      const { headStart } = attempt;
      const decided = await this.charge(due, mode, {
        deadline,
        waitMs: request.waitMs,
        served: this.options.policy.shadow,
        headStart,
      });
      return { ...tenancy, ...decided, charges, storeError: tenancy.storeError ?? decided.storeError };
    } catch (error) {
      if (!(error instanceof Unauthenticated || error instanceof UnknownSigningKey)) return failed(tenancy, error);
      // A failed attempt is charged to the address, whose tokens a head start may hold.
      if (attempt.headStart) await this.options.limiter.abandon(attempt.headStart);
      const known = error instanceof BadKeyRecord ? { badRecord: error.message } : tenancy;
      return this.turnAway(request, known, error, deadline).catch((failure) => failed(known, failure));
    }
  }

  /**
   * If a request must wait for a record or the controls to be read again, sends beside that what the last reading says
   * it will be charged. Nothing is admitted on that: `judge` goes on as ever, and the limiter gives back a wrong guess.
   */
  private startAhead(attempt: Attempt, caller: Principal, isUnchecked: boolean): void {
    const { policy, limiter, directory } = this.options;
    if (directory === undefined) return;
    const { request, deadline } = attempt;
    const last = caller.tenantId ? directory.lastOf(caller.tenantId) : { record: undefined, isFresh: true };
    if (last === undefined || (last.isFresh && !isUnchecked && !directory.controlsReader.isReading)) return;
    const found = this.lookUp(caller, deadline);
    // It is waited for later, unless the credential turns out to be bad.
    found.catch(() => undefined);
    attempt.lookup = { tenantId: caller.tenantId, found };

    const [callerTerms, controls] = [this.callerTermsOf(caller, request.route, last), this.controlsOn(request.address)];
    if (callerTerms.disabled || caller.lacks || controls.address?.kind === 'block' || request.waitMs !== undefined)
      return;
    try {
      const { due } = this.price(request, callerTerms, controls);
      if (due.length > 0) attempt.headStart = limiter.start(due, { deadline, shadow: policy.shadow });
    } catch {
      // The request meets the same error in its turn, if it still holds then.
    }
  }

  private price(
    request: EnforcedRequest,
    { tenancy, terms }: CallerTerms,
    controls: Applied,
  ): { charges: Charge[]; due: Charge[]; mode: FailureMode } {
    const { route, address } = request;
    const own = shadowed(terms, controls);
    const subjects = { ...tenancy.caller, address, service: true };
    const charges = exempted(chargesFor(own.limits, own.route, subjects, tenancy.plan, this.options.keyOf), controls);
    request.accept?.({ ...tenancy, verdict: 'allowed', cost: route.cost, units: route.units, charges });
    const due = (request.seesEnd ? charges : withoutSlots(charges)).filter(isDue);
    return { charges, due, mode: failureModeFor(own.route, due, subjects.tenantId === undefined) };
  }

  /** Refuses an address that is blocked or known to be over its limit, before any work is spent on its credential. */
  private async screen({ route, address, caller }: EnforcedRequest, deadline: Deadline): Promise<Outcome | undefined> {
    const { policy, limiter, directory, clock } = this.options;
    if (directory?.controlsReader.isReading) return undefined;
    const controls = this.controlsOn(address);
    if (controls.address?.kind === 'block') return blockedOutcome(controls.address, clock());
    if (typeof caller !== 'function' || policy.shadow || controls.address) return undefined;
    const own = shadowed({ limits: policy.limits, route }, controls);
    const byAddress = withoutSlots(chargesFor(own.limits, own.route, { address })).filter(isDue);
    const decision = byAddress.length > 0 ? await limiter.screen(byAddress, { deadline }) : undefined;
    return decision && { verdict: 'refused', decision };
  }

  private controlsOn(address: EnforcedRequest['address']): Applied {
    return this.options.directory?.controlsReader.controls.on(address, this.options.clock()) ?? NONE_APPLIED;
  }

  /** The reading began with the request, so as a rule it has arrived beside the caller's records. */
  private async freshControlsOn(address: EnforcedRequest['address'], deadline: Deadline): Promise<Applied> {
    const reader = this.options.directory?.controlsReader;
    if (reader?.isReading) await reader.settle(deadline);
    return this.controlsOn(address);
  }

  private async lookUp({ tenantId, userId, lacks, isFromTable }: Principal, deadline: Deadline): Promise<TenantLookup> {
    const { policy, directory } = this.options;
    // Shadow mode is where such callers should come to light, without being locked out.
    if (lacks !== undefined && !policy.shadow) throw new Unauthenticated(`credential lacks ${lacks}`);
    if (directory === undefined || tenantId === undefined) return {};
    if ([tenantId, userId].some((id) => id && !isUsableId(id))) throw new Unauthenticated('unusable tenant or user id');
    const failOpen = !isFromTable && (policy.shadow || policy.onRecordFailure === 'open');
    return tenantId ? directory.tenant(tenantId, deadline, failOpen) : {};
  }

  private callerTermsOf(caller: Principal, route: RouteTerms, lookup: TenantLookup): CallerTerms {
    const { policy, limiter, clock } = this.options;
    return callerTermsOf(policy, { caller, route, keepsBilling: limiter.store.keepsBilling }, lookup, clock());
  }

  /** Guessing costs the address at least one token. Once it is out, right and wrong guesses get the same 429. */
  private async turnAway(
    { route, address }: EnforcedRequest,
    known: Tenancy,
    error: Error,
    deadline: Deadline,
  ): Promise<Outcome> {
    const controls = await this.freshControlsOn(address, deadline);
    if (controls.address?.kind === 'block') return blockedOutcome(controls.address, this.options.clock());
    const terms = shadowed({ limits: this.options.policy.limits, route }, controls);
    const charges = exempted(failedAttemptCharges(terms.limits, terms.route, address), controls);
    // Under a limit against guessing, a wrong guess gets the 503 that a right one would, or an outage would tell them apart.
    const mode = route.onStoreFailure === 'open' ? 'open' : failureModeFor({ cost: 1, limits: [] }, charges, false);
    const { verdict, decision, storeError = known.storeError } = await this.charge(charges, mode, { deadline });
    const own = error instanceof Unauthenticated ? 'unauthenticated' : 'failed';
    return { ...known, verdict: verdict === 'refused' && !storeError ? verdict : own, decision, storeError, error };
  }

  /** `served` says that the request goes on even if it is refused, so that its quotas must count it. */
  private async charge(
    charges: readonly Charge[],
    mode: FailureMode,
    {
      deadline,
      waitMs,
      served,
      headStart,
    }: { deadline: Deadline; waitMs?: number; served?: boolean; headStart?: HeadStart },
  ): Promise<Outcome> {
    const { policy, limiter } = this.options;
    if (charges.length === 0) return { verdict: 'allowed' };
    const onStoreFailure = policy.shadow ? 'open' : mode;
    if (waitMs === undefined || policy.shadow) {
      const decision = await limiter.consumeAll(charges, { deadline, onStoreFailure, shadow: served, headStart });
      return {
        verdict: decision.allowed || policy.shadow ? 'allowed' : 'refused',
        decision,
        storeError: decision.storeError,
      };
    }
    try {
      const decision = await limiter.waitAll(charges, { onStoreFailure, timeoutMs: waitMs });
      return { verdict: 'allowed', decision, storeError: decision.storeError };
    } catch (error) {
      if (!(error instanceof WaitTimeoutError)) throw error;
      const { decision } = error;
      return { verdict: decision.reason === 'costExceedsCapacity' ? 'refused' : 'postponed', decision, error };
    }
  }
}

function failed(tenancy: Tenancy, error: unknown): Outcome {
  return { ...tenancy, verdict: 'failed', error: error as Error, storeError: isOutage(error) ? error : undefined };
}
