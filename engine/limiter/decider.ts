import { randomBytes } from 'node:crypto';
import { holderAt } from '../../core/algorithms/slots';
import type { Bookkeeper } from './bookkeeper';
import { isOutage } from './call-runner';
import { type Charging, chargeInOrder } from './charging';
import type { Counters } from './counters';
import {
  consuming,
  type Decision,
  type DecisionContext,
  decisionOf,
  type KeyResult,
  type LimitStatus,
  statusesOf,
  statusesOfAll,
} from './decision';
import type { EarlyWrites } from './early-writes';
import type { Fallback } from './fallback';
import { holdsSlots, type KeyCharge, partOf, reversed, slotsIn } from './request';
import { UnreleasedSlots } from './unreleased-slots';

export type Watch = (results: readonly KeyResult[], now: number) => Promise<void>;

interface DeciderParts {
  readonly books: Bookkeeper;
  /** Has a circuit breaker of its own, so that failing shadow calls cannot switch off the enforced ones. */
  readonly shadowBooks: Bookkeeper;
  readonly fallback: Fallback;
  readonly watch?: Watch;
  /** With a deadline of its own. */
  readonly newContext: () => DecisionContext;
}

/** One request, as it is decided. */
interface Asked {
  /** With their holder, if they take slots. */
  readonly charges: readonly KeyCharge[];
  readonly context: DecisionContext;
  readonly failsOpen: boolean;
  /** Whether the request is served whatever the decision. */
  readonly shadow?: boolean;
  /** The writes that are under way already. */
  readonly started?: EarlyWrites;
}

/** The steps of a decision: charge the keys, decide alone if the store fails, and undo what a refusal leaves behind. */
export class Decider {
  private readonly counters: Counters;
  private readonly unreleased = new UnreleasedSlots();

  constructor(private readonly parts: DeciderParts) {
    this.counters = parts.books.counters;
  }

  /** Whether usage or slots wait for the store. */
  get isBehind(): boolean {
    return this.parts.books.isBehind || this.parts.shadowBooks.isBehind || !this.unreleased.isEmpty;
  }

  async decide(asked: Asked): Promise<Decision> {
    const { charges, context } = asked;
    const enforced = charges.some(isObserved) ? charges.filter((charge) => !isObserved(charge)) : charges;
    const charging = await chargeInOrder(this.counters, enforced, context, asked.started);
    const { charged, refusals, error } = charging;
    if (error !== undefined || refusals.length > 0 || enforced !== charges)
      return this.conclude(asked, enforced, charging);
    // Nearly every request ends here, with nothing to undo or to count elsewhere.
    for (const { charge } of charged) this.parts.fallback.forget(charge);
    if (this.parts.watch) await this.parts.watch(charged, context.now);
    return decisionOf(statusesOfAll(charged, context.now), undefined, charges[0]?.holder);
  }

  /** Frees some of the slots whose release failed, if the store is back. */
  freeUnreleased(): Promise<unknown> | undefined {
    return !this.unreleased.isEmpty && this.counters.isAnswering ? this.free(this.unreleased.takeSome()) : undefined;
  }

  /** Stores some of the usage that was missed, if the store is back for these charges. */
  catchUp(charges: readonly KeyCharge[]): Promise<unknown> | undefined {
    const { books, shadowBooks, newContext } = this.parts;
    if (!books.isBehind && !shadowBooks.isBehind) return undefined;
    // Either breaker may have had no call since the fault, so the one that this request uses speaks for both.
    const isBack = charges.every((charge) => this.booksOf(charge).counters.isAnswering);
    return isBack ? Promise.all([books, shadowBooks].map((own) => own.catchUp(newContext))) : undefined;
  }

  booksOf({ observed }: KeyCharge): Bookkeeper {
    return observed ? this.parts.shadowBooks : this.parts.books;
  }

  /** For a request that is not served. */
  undo(charged: readonly KeyResult[], context: DecisionContext): Promise<void> {
    for (const charge of context.inDoubt)
      if (!charge.leased) this.parts.books.missed(charge, context.now, context, reversed(charge));
    return this.giveBack(charged, context);
  }

  /** Resolves to the store's error if a release failed. Later decisions then try again. */
  async free(slots: readonly KeyCharge[]): Promise<Error | undefined> {
    let failure: Error | undefined;
    const releases = slots.map(async (charge) => {
      const context = this.parts.newContext();
      try {
        await this.counters.apply(charge, { ...consuming(charge, context.now), operation: 'refund' }, context);
      } catch (error) {
        failure = error as Error;
        this.unreleased.add(charge);
      }
    });
    await Promise.all(releases);
    return failure;
  }

  /** For a request that was refused, met a fault, or has limits in shadow mode. */
  private async conclude(
    { charges, context, failsOpen, shadow }: Asked,
    enforced: readonly KeyCharge[],
    { charged, refusals, error }: Charging,
  ): Promise<Decision> {
    const { books, shadowBooks, fallback, watch } = this.parts;
    const uncharged = enforced.filter((charge) => !charged.some((result) => result.charge === charge));
    const storeError = isOutage(error) && failsOpen ? error : undefined;
    if (error !== storeError) {
      this.freeLater(uncharged);
      await this.undo(charged, context);
      throw error;
    }
    const alone = storeError ? fallback.decide(uncharged, context.now) : [];
    const refused = refusals.length > 0 || alone.some((status) => status.retryAfterMs > 0);
    if (refused && storeError) this.freeLater(uncharged);
    const statuses = [...statusesOfAll(refusals.length > 0 ? refusals : charged, context.now), ...alone];
    for (const { charge } of charged) fallback.forget(charge);
    const isServed = !refused || shadow;
    if (!isServed) await this.undo(charged, context);
    if (watch && !storeError) await watch(isServed ? charged : refusals, context.now);
    if (!isServed) return decisionOf(statuses, storeError);

    if (refused) await this.giveBack(withoutQuotas(charged), context);
    for (const charge of refused || storeError ? uncharged : []) {
      if (storeError) books.missed(charge, context.now, context);
      else await books.count(charge, context);
    }
    for (const charge of charges.filter(isObserved)) {
      if (refused) await shadowBooks.count(charge, context);
      else statuses.push(...(await this.observe(charge, context, enforced.length === 0)));
    }
    return decisionOf(statuses, storeError, refused ? undefined : charges[0]?.holder);
  }

  /** Counts a shadow charge, which never changes the verdict. If it is `alone`, only it can show a wrong set-up. */
  private async observe(charge: KeyCharge, context: DecisionContext, alone: boolean): Promise<LimitStatus[]> {
    const { shadowBooks, fallback } = this.parts;
    const { charged, refusals, error } = await chargeInOrder(shadowBooks.counters, [charge], context);
    if (refusals.length > 0) await shadowBooks.count(charge, context);
    if (error === undefined) return statusesOfAll([...refusals, ...charged], context.now);
    if (alone && !isOutage(error)) throw error;
    shadowBooks.missed(charge, context.now, context);
    return fallback.decide([charge], context.now);
  }

  /** A refund that fails leaves rate limits charged, which errs on the safe side. */
  private async giveBack(charged: readonly KeyResult[], context: DecisionContext): Promise<void> {
    if (charged.length === 0) return;
    // They get time of their own, in case the decision's has run out, but the caller does not wait beyond that.
    const own = { ...this.parts.newContext(), now: context.now };
    for (const { charge } of charged) this.counters.leases.of(charge)?.giveBack(charge.cost);
    const settled = charged
      .filter(({ charge }) => !charge.leased)
      .map((result) =>
        this.parts.books
          .settle(reversed(result.charge), decisionOf(statusesOf(result, own.now)).at, own)
          .catch(() => this.freeLater([result.charge])),
      );
    await context.deadline.run(() => Promise.all(settled)).catch(() => undefined);
  }

  /** For the charges of a request that will not run, whose slots a failed call may have left taken. */
  private freeLater(charges: readonly KeyCharge[]): void {
    for (const charge of charges) if (holdsSlots(charge)) this.unreleased.add(slotsIn(charge));
  }
}

export function withHolder(charges: readonly KeyCharge[], now: number): readonly KeyCharge[] {
  if (!charges.some(holdsSlots)) return charges;
  const holder = holderAt(now, randomBytes(6).toString('base64url'));
  return charges.map((charge) => ({ ...charge, holder }));
}

function isObserved({ observed }: KeyCharge): boolean {
  return observed;
}

/** What a request that is served in spite of a refusal gives back. A lease cannot give back a part. */
function withoutQuotas(charged: readonly KeyResult[]): KeyResult[] {
  return charged.flatMap((result) => {
    const charge = partOf(result.charge, 'unbilled');
    const isWhole = charge?.counters.length === result.charge.counters.length;
    return charge && (isWhole || !charge.leased) ? { ...result, charge } : [];
  });
}
