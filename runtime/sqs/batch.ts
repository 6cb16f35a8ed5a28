import { Account } from '../../engine/enforcer/account';
import { bookingsOf } from '../../engine/enforcer/bookings';
import type { EnforcedRequest } from '../../engine/enforcer/enforcer';
import type { Outcome } from '../../engine/enforcer/outcome';
import { StoreUnavailableError } from '../../engine/stores/store';
import { reportMissingIds } from '../middleware/caller';
import { reserve } from '../middleware/settle';
import type { Setup } from '../middleware/setup';
import { failuresOf, type SqsRecord } from './queue';

interface BatchTerms<Message> {
  readonly setup: Setup;
  readonly handle: (record: Message) => unknown;
  readonly requestFor: (record: Message) => Promise<EnforcedRequest>;
  readonly isSpent: (record: Message) => Promise<boolean>;
  readonly remainingMs: () => number;
  readonly maxWaitMs: number;
  readonly reserveMs: number;
}

/** Allowed for sending back or deleting one message, with many calls under way at once. */
const CLEAN_UP_MS = 4;
const LONGEST_INVOCATION_MS = 900_000;

/** Works through one batch, a message at a time, and sorts it into handled, postponed and failed. */
export class MessageBatch<Message extends SqsRecord> {
  /** With the least time after which each could have a turn. */
  readonly postponed = new Map<Message, number>();
  readonly failed = new Map<Message, unknown>();
  readonly isFifo: boolean;
  /** The callers that had no turn, so that their other messages do not wait in vain. */
  private readonly exhausted = new Map<string, number>();
  private longestMs = 0;

  constructor(
    private readonly records: readonly Message[],
    private readonly terms: BatchTerms<Message>,
  ) {
    this.isFifo = records.some(({ eventSourceARN }) => eventSourceARN.endsWith('.fifo'));
  }

  async run(): Promise<void> {
    const { records } = this;
    const ordered = this.isFifo ? records : [...records.filter(isRetry), ...records.filter((r) => !isRetry(r))];
    const stoppedGroups = new Set<string | undefined>();
    for (const [index, record] of ordered.entries()) {
      const group = record.attributes.MessageGroupId;
      if (await this.terms.isSpent(record))
        this.failed.set(record, new Error('It has failed as often as the redrive policy allows.'));
      // The first message always gets a try, or a function with a short timeout would never handle any.
      else if (stoppedGroups.has(group) || (index > 0 && this.spareMs() < 0)) this.postponed.set(record, 0);
      else await this.process(record).catch((error) => this.failed.set(record, error));
      if (this.isFifo && (this.postponed.has(record) || this.failed.has(record))) stoppedGroups.add(group);
    }
  }

  private async process(record: Message): Promise<void> {
    const { setup, handle, requestFor } = this.terms;
    const request = await requestFor(record);
    const turn = await this.waitForTurn(record, request);
    if (typeof turn === 'number') {
      this.postponed.set(record, turn);
      return;
    }
    const account = new Account(setup, bookingsOf(turn), turn, (units) =>
      setup.enforcer.unreserved(request, turn.caller ?? {}, units),
    );
    reserve(record, setup, setup, account);
    const started = setup.clock();
    try {
      await handle(record);
    } finally {
      this.longestMs = Math.max(this.longestMs, setup.clock() - started);
      await account.close();
    }
  }

  /** The outcome that allows the message, or how long to put it off. */
  private async waitForTurn(record: Message, request: EnforcedRequest): Promise<Outcome | number> {
    const { setup, maxWaitMs } = this.terms;
    const caller = JSON.stringify([request.caller, Object.keys(request.route.units ?? {})]);
    const known = this.exhausted.get(caller);
    if (known !== undefined) return known;
    // FIFO allows no copy, and one that has failed before may have no room for the count that a copy must carry.
    const patient = this.isFifo || isRetry(record);
    const waitMs = Math.max(0, Math.min(Math.floor(this.spareMs()), patient ? LONGEST_INVOCATION_MS : maxWaitMs));
    const outcome = await setup.enforcer.enforce({ ...request, waitMs });
    if (setup.connected) reportMissingIds(setup, outcome, () => '');
    if (outcome.verdict === 'allowed') return outcome;
    if (outcome.verdict !== 'postponed' && !(outcome.error instanceof StoreUnavailableError)) throw outcome.error;
    const delayMs = outcome.decision?.retryAfterMs ?? 0;
    this.exhausted.set(caller, delayMs);
    return delayMs;
  }

  /** The time that may go to waiting, and still leave enough to handle one message and clean up. */
  private spareMs(): number {
    const { remainingMs, reserveMs } = this.terms;
    return remainingMs() - reserveMs - this.longestMs - this.records.length * CLEAN_UP_MS;
  }
}

function isRetry(record: SqsRecord): boolean {
  return failuresOf(record) > 0;
}
