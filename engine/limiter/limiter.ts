import { holdsUntilRelease, type Limit } from '../../core/algorithms';
import { DAY_MS } from '../../core/algorithms/calendar';
import { concurrency } from '../../core/algorithms/slots';
import type { Operation } from '../../core/algorithms/transition';
import type { Units } from '../../core/algorithms/units';
import { FAILURE_MODES, type FailureMode } from '../../core/policy';
import { checkOptionNames, oneOf, quote, wholeNumber } from '../../core/validate';
import { type Store, StoreUnavailableError } from '../stores/store';
import { Bookkeeper } from './bookkeeper';
import { CallRunner } from './call-runner';
import { collect, lookAhead } from './charging';
import { Counters } from './counters';
import { Deadline } from './deadline';
import { Decider, type Watch, withHolder } from './decider';
import { consuming, type Decision, type DecisionContext, decisionOf, type KeyResult, statusesOfAll } from './decision';
import { type HeadStart, writeEarly } from './early-writes';
import { Fallback } from './fallback';
import { Leases } from './leases';
import { type KeyCharge, keyChargesOf, type LimitRequest, type Reading, type RefundRequest } from './request';
import { SnapshotCache } from './snapshot-cache';
import { safely, type UsageIncident } from './usage-incident';
import { realSleep, type Sleep, type Waiter, type WaitOptions, waitForTokens } from './wait';

export interface LimiterOptions {
  readonly store: Store;
  /** Milliseconds since the epoch. @default Date.now */
  readonly clock?: () => number;
  /** From 0 to 1, for jitter. @default Math.random */
  readonly random?: () => number;
  /** How `wait` passes time, for use with a virtual clock. @default - a timer */
  readonly sleep?: Sleep;
  /** The most that one decision waits for the store, over all its calls. @default 10000 */
  readonly storeTimeoutMs?: number;
  /** `closed` rejects with `StoreUnavailableError`. `open` decides alone, if the fault is the store's. @default 'closed' */
  readonly onStoreFailure?: FailureMode;
  /** The share of each limit that one instance grants while it fails open. @default 0.25 */
  readonly failOpenShare?: number;
  /** Hears of usage that is not stored, and of a store that may evict. @default - a line of JSON, without the key */
  readonly report?: (incident: UsageIncident) => void;
  /** @internal Lets other calls to the same table share the queue and the circuit breaker. */
  readonly calls?: CallRunner;
  /** @internal Is shown the counters that a request changed or was refused by, and is waited for. It never rejects. */
  readonly watch?: Watch;
}

export interface ConsumeOptions {
  /** @default - the limiter's */
  readonly onStoreFailure?: FailureMode;
  /** @internal Lets the enforcer share one time budget with its look-ups. */
  readonly deadline?: Deadline;
  /** @internal The request is served whatever the decision, so quotas count it even if it is refused. */
  readonly shadow?: boolean;
  /** @internal What `start` has sent for this request. It is used if the charges are the same, and else given back. */
  readonly headStart?: HeadStart;
}

/** Decides requests against limits. It holds all that an instance remembers, so create one and keep it. */
export class Limiter {
  /** @internal */
  readonly store: Store;
  private readonly watch?: Watch;
  private readonly clock: () => number;
  private readonly storeTimeoutMs: number;
  private readonly onStoreFailure: FailureMode;
  private readonly counters: Counters;
  private readonly fallback: Fallback;
  private readonly decider: Decider;
  private readonly time: Pick<Waiter, 'clock' | 'random' | 'sleep'>;

  constructor(options: LimiterOptions) {
    const { store, clock = Date.now, random = Math.random, sleep = realSleep, failOpenShare = 0.25 } = options;
    checkOptionNames(
      'Limiter',
      options,
      'store clock random sleep storeTimeoutMs onStoreFailure failOpenShare report calls watch',
    );
    if (typeof store?.update !== 'function') {
      throw new TypeError(
        `"store" is ${quote(store)}. Pass a store, such as new DynamoDbStore({ client, tableName }).`,
      );
    }
    if (!(failOpenShare >= 0.001 && failOpenShare <= 1)) {
      throw new RangeError(`"failOpenShare" is ${quote(failOpenShare)}. Use a number from 0.001 to 1.`);
    }
    this.store = store;
    this.watch = options.watch;
    this.clock = () => Math.floor(clock());
    this.storeTimeoutMs = wholeNumber('"storeTimeoutMs"', options.storeTimeoutMs ?? 10_000, 1, DAY_MS);
    this.onStoreFailure = oneOf('"onStoreFailure"', options.onStoreFailure ?? 'closed', FAILURE_MODES);
    const [cache, leases] = [new SnapshotCache(random), new Leases(random)];
    const calls = options.calls ?? new CallRunner(this.clock, store.connections?.bind(store));
    const report = safely(options.report);
    const countersOn = (own: CallRunner): Counters => new Counters(store, own, cache, leases, random, report);
    this.counters = countersOn(calls);
    this.fallback = new Fallback(failOpenShare, cache);
    this.decider = new Decider({
      books: new Bookkeeper(this.counters, report),
      shadowBooks: new Bookkeeper(countersOn(calls.withOwnBreaker()), report),
      fallback: this.fallback,
      watch: this.watch,
      newContext: () => this.context({}),
    });
    this.time = { clock: this.clock, random, sleep };
  }

  /** Charges the cost to all the limits if it fits in all of them, and else to none. */
  consume(request: LimitRequest, options?: ConsumeOptions): Promise<Decision> {
    return this.consumeAll([request], options);
  }

  /**
   * Charges several keys. Put the narrowest first: they are charged in order, and a refusal gives back what came before
   * it, so a user who is over their own limit never touches the tenant's.
   *
   * It takes up to 32 keys.
   */
  async consumeAll(requests: readonly LimitRequest[], options: ConsumeOptions = {}): Promise<Decision> {
    const { headStart } = options;
    if (headStart && headStart.signature === JSON.stringify(requests))
      return this.decide(headStart.charges, options, headStart);
    const asked = this.chargesOf(requests, { shadow: options.shadow });
    if (headStart) await this.abandon(headStart);
    const freeing = this.decider.freeUnreleased();
    if (freeing) await freeing;
    // Before the decision, so that it counts what was missed. After it, if only the decision shows the store to be back.
    const before = this.decider.catchUp(asked);
    if (before) await before;
    const decision = await this.decide(asked, options);
    const after = before ? undefined : this.decider.catchUp(asked);
    if (after) await after;
    return decision;
  }

  /** @internal Sends the writes that can be given back, for requests that are only likely. Pass the result to `consumeAll` or `abandon`. */
  start(requests: readonly LimitRequest[], options: ConsumeOptions): HeadStart | undefined {
    if (this.decider.isBehind) return undefined;
    const context = this.context(options);
    const charges = withHolder(this.chargesOf(requests, { shadow: options.shadow }), context.now);
    const enforced = charges.filter(({ observed }) => !observed);
    const writes = writeEarly(this.counters, enforced, enforced, context);
    return writes && { signature: JSON.stringify(requests), charges, context, writes };
  }

  /** @internal Gives back what is left of a head start. Never rejects. */
  async abandon({ writes, context }: HeadStart): Promise<void> {
    if (writes.size > 0) await this.decider.undo((await collect(this.counters, writes, context)).charged, context);
  }

  /**
   * Resolves once the cost is charged and its turn has come. Rejects with `WaitTimeoutError` as soon as it cannot.
   *
   * Waiting sets off no block. An abort rejects too, and a turn that was already booked then stays unused.
   */
  wait(request: LimitRequest, options: WaitOptions = {}): Promise<Decision> {
    checkOptionNames('wait()', options, 'timeoutMs signal');
    return this.waitAll([request], options);
  }

  /** @internal */
  waitAll(requests: readonly LimitRequest[], options: WaitOptions & ConsumeOptions): Promise<Decision> {
    const waiter: Waiter = {
      ...this.time,
      consume: (attempt) => this.consumeAll(attempt, options),
      peek: (attempt) => this.peekAll(attempt),
      release: (decision) => this.release(decision),
    };
    return waitForTokens(waiter, requests, options);
  }

  /**
   * Frees the slots that a decision holds under concurrency limits. It never rejects, but resolves to the store's error
   * if that failed. Later decisions of this limiter then try again, and the slots also expire.
   */
  async release({ holder, limits }: Decision): Promise<Error | undefined> {
    const held = limits
      .filter((status) => holdsUntilRelease(status) && holder !== undefined)
      .flatMap(({ key, name, cost, limit, windowMs, shadow }) =>
        this.chargesOf([{ key, cost, limits: { [name]: concurrency({ limit, expiryMs: windowMs, shadow }) } }]),
      )
      .map((charge) => ({ ...charge, holder }));
    for (const charge of held) this.fallback.release(charge, this.clock());
    return this.decider.free(held);
  }

  /** @internal A refusal, if this instance can tell without a write that the requests would be refused. */
  async screen(requests: readonly LimitRequest[], options: ConsumeOptions = {}): Promise<Decision | undefined> {
    const enforced = this.chargesOf(requests).filter((charge) => !charge.observed);
    const context = this.context(options);
    try {
      const refusals = await lookAhead(this.counters, enforced, context);
      return refusals.length > 0 ? decisionOf(statusesOfAll(refusals, context.now)) : undefined;
    } catch (error) {
      if (error instanceof StoreUnavailableError) return undefined;
      throw error;
    }
  }

  /** Whether the cost would fit now, and what is left. It reads the store and charges nothing. */
  peek(request: LimitRequest): Promise<Decision> {
    return this.peekAll([request]);
  }

  /**
   * Gives tokens back. A limit never grows beyond its capacity. Slots are freed by `release` instead.
   *
   * Another instance may go on refusing from memory for a second. Refunding a leaky bucket's turn lets a later request
   * share one with a request that is still waiting.
   */
  refund(request: RefundRequest): Promise<Decision> {
    return this.change('refund', request);
  }

  /** Takes the cost whether it fits or not, for work already done. A bucket's debt is paid off by its refill. */
  charge(request: RefundRequest): Promise<Decision> {
    return this.change('charge', request);
  }

  /** @internal Corrects a charge by these amounts, up or down. If that fails, it rejects, and quotas get them later. */
  async settle(request: RefundRequest, cost: number, units: Units = {}): Promise<void> {
    const context = this.context({});
    const amountOf = ({ unit }: Limit): number =>
      unit === undefined ? cost : Object.hasOwn(units, unit) ? Number(units[unit]) : 0;
    const due = this.chargesOf([request], { amountOf }).filter((charge) => charge.cost !== 0);
    const settled = due.map(async (charge) => {
      const result = await this.decider.booksOf(charge).settle(charge, request.at ?? context.now, context);
      if (result) await this.watch?.([result], context.now);
    });
    const failure = (await Promise.allSettled(settled)).find((result) => result.status === 'rejected');
    if (failure) throw failure.reason;
  }

  /** Makes the limits whole. What quotas have recorded stays. */
  reset(request: LimitRequest): Promise<Decision> {
    return this.change('reset', request);
  }

  private decide(asked: readonly KeyCharge[], options: ConsumeOptions, headStart?: HeadStart): Promise<Decision> {
    const context = headStart?.context ?? this.context(options);
    return this.decider.decide({
      charges: headStart ? asked : withHolder(asked, context.now),
      context,
      failsOpen: (options.onStoreFailure ?? this.onStoreFailure) === 'open',
      shadow: options.shadow,
      started: headStart?.writes,
    });
  }

  private chargesOf(requests: readonly LimitRequest[], reading?: Omit<Reading, 'store'>): KeyCharge[] {
    return keyChargesOf(requests, { store: this.store, shadow: reading?.shadow, amountOf: reading?.amountOf });
  }

  private peekAll(requests: readonly LimitRequest[]): Promise<Decision> {
    return this.forEachKey(this.chargesOf(requests), async (charge, context) => ({
      charge,
      snapshot: await this.counters.read(charge, context, true),
      applied: false,
    }));
  }

  private change(operation: Operation, request: RefundRequest): Promise<Decision> {
    const charges = this.chargesOf([request], operation === 'reset' ? { amountOf: () => 1 } : {});
    return this.forEachKey(charges, (charge, context) => {
      const chargedAt = wholeNumber('"at"', request.at ?? context.now, 0, Number.MAX_SAFE_INTEGER);
      return this.counters.apply(charge, { ...consuming(charge, context.now), operation, chargedAt }, context);
    });
  }

  private async forEachKey(
    charges: readonly KeyCharge[],
    work: (charge: KeyCharge, context: DecisionContext) => Promise<KeyResult>,
  ): Promise<Decision> {
    const context = this.context({});
    const results: KeyResult[] = [];
    for (const charge of charges) results.push(await work(charge, context));
    return decisionOf(statusesOfAll(results, context.now));
  }

  private context({ deadline }: ConsumeOptions): DecisionContext {
    return { now: this.clock(), deadline: deadline ?? new Deadline(this.storeTimeoutMs), inDoubt: new Set() };
  }
}
