import { setTimeout as sleep } from 'node:timers/promises';
import { KeyBusyError, NotAppliedError, StoreConfigurationError, StoreUnavailableError } from '../stores/store';
import { CallQueue } from './call-queue';
import { CircuitBreaker } from './circuit-breaker';
import type { Deadline, Work } from './deadline';
import { retrying } from './retry';

interface Handling {
  /** What the call does while the breaker pauses: wait out a short pause, give up at once, or go ahead. */
  readonly inPause: 'wait' | 'giveUp' | 'go';
  readonly repeat: 'never' | 'ifNotApplied' | 'always';
}

/** A release or a settlement has no later chance, so it does not wait for the pause. */
const HANDLING = {
  read: { inPause: 'wait', repeat: 'always' },
  charge: { inPause: 'wait', repeat: 'never' },
  release: { inPause: 'go', repeat: 'always' },
  settlement: { inPause: 'go', repeat: 'ifNotApplied' },
  refresh: { inPause: 'giveUp', repeat: 'never' },
} as const satisfies Record<string, Handling>;

interface StoreCall {
  readonly kind: keyof typeof HANDLING;
  /** The item that the call is about. */
  readonly key: string;
  readonly deadline: Deadline;
}

/** The share of the timeout after which a silent, idempotent call is sent again. */
const SILENT_SHARE = 0.4;
const MAX_CONNECTING_MS = 2000;

/** Every call of a request to a store goes through this: the queue, the circuit breaker, the deadline and retries. */
export class CallRunner {
  private readonly breaker: CircuitBreaker;
  private queue?: CallQueue;
  private connecting?: Promise<unknown>;

  /** `connections` says how many calls the store's client can have under way. Without it, any number. */
  constructor(
    private readonly clock: () => number,
    connections?: () => number,
  ) {
    this.breaker = new CircuitBreaker(clock);
    this.queue = connections && new CallQueue(connections);
  }

  /** A runner for the same connections, whose failures do not pause this one's calls. */
  withOwnBreaker(): CallRunner {
    const other = new CallRunner(this.clock);
    other.queue = this.queue;
    other.connecting = this.connecting;
    return other;
  }

  /** When this instance first saw the present fault. Undefined while the store answers. */
  get failingSince(): number | undefined {
    return this.breaker.failingSince;
  }

  /** Set while the first connection is being made. */
  get opening(): Promise<unknown> | undefined {
    return this.connecting;
  }

  /** Has the first calls wait, outside their deadlines, for the connection that `opening` is making. */
  awaitConnection(opening: Promise<unknown>, timeoutMs: number): void {
    const patience = sleep(Math.min(2 * timeoutMs, MAX_CONNECTING_MS), undefined, { ref: false });
    this.connecting = Promise.race([Promise.allSettled([opening]), patience]).then(() => {
      this.connecting = undefined;
    });
  }

  /** Fails with `KeyBusyError` or `StoreUnavailableError`, and nothing else. */
  async call<T>({ kind, key, deadline }: StoreCall, work: Work<T>): Promise<T> {
    const { breaker } = this;
    const { inPause, repeat } = HANDLING[kind];
    if (this.connecting) await this.connecting;
    const turnInQueue = this.queue?.enter(key);
    if (turnInQueue) await this.waitInQueue(turnInQueue, deadline);
    try {
      deadline.requireTimeLeft();
      const { turn } = breaker;
      const waitMs = inPause === 'go' ? 0 : breaker.admit(inPause === 'wait' ? deadline.leftMs / 2 : 0);
      // A timer can fire a millisecond early.
      if (waitMs > 0) await deadline.run(() => sleep(waitMs + 1));
      try {
        const result = await deadline.run(breaker.isOutage ? work : withRetries(work, repeat, deadline));
        breaker.answered();
        return result;
      } catch (cause) {
        const failure = asFailure(cause);
        if (failure instanceof KeyBusyError || isDamagedCounter(cause)) breaker.answered();
        else breaker.failed(failure, turn);
        throw failure;
      }
    } finally {
      this.queue?.leave(key);
    }
  }

  /** The wait counts against the deadline only if a failing store caused it. */
  private async waitInQueue(turn: Promise<void>, deadline: Deadline): Promise<void> {
    const started = performance.now();
    await turn;
    if (this.breaker.failingSince !== undefined) deadline.spend(performance.now() - started);
  }
}

function withRetries<T>(work: Work<T>, repeat: Handling['repeat'], { timeoutMs }: Deadline): Work<T> {
  if (repeat === 'never') return work;
  if (repeat === 'ifNotApplied') return retrying(work, { isSafe: (error) => error instanceof NotAppliedError });
  const isSafe = (error: unknown): boolean => isOutage(asFailure(error)) && !isDamagedCounter(error);
  return retrying(work, { isSafe, silenceMs: timeoutMs * SILENT_SHARE });
}

/** Whether the failure is the store's own. Only then may a request be decided without the store. */
export function isOutage(error: unknown): error is StoreUnavailableError {
  return error instanceof StoreUnavailableError && !(error instanceof StoreConfigurationError);
}

function asFailure(cause: unknown): KeyBusyError | StoreUnavailableError {
  if (cause instanceof KeyBusyError || cause instanceof StoreUnavailableError) return cause;
  const Failure = cause instanceof TypeError ? StoreConfigurationError : StoreUnavailableError;
  return new Failure(`The store failed: ${cause}`, { cause });
}

/** A counter that cannot be decoded says nothing of the store, and must not cut off the other keys. */
function isDamagedCounter(cause: unknown): boolean {
  return cause instanceof SyntaxError || cause instanceof RangeError;
}
