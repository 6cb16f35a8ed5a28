import { validCost } from '../../core/algorithms/options';
import { type Units, validUnits } from '../../core/algorithms/units';
import type { KeyOf } from '../../core/policy/charges';
import { wholeNumber } from '../../core/validate';
import { idOf } from '../../engine/ids';
import { type Caller, principalOf, requireNoPersonalLimit, validCaller } from '../middleware/caller';
import { type Door, type Setup, type SetupOptions, setUp } from '../middleware/setup';
import { MessageBatch } from './batch';
import { errorsOf, Queue, type SqsApi, type SqsRecord } from './queue';

type SharedOption = 'name' | 'store' | 'limits' | 'keyPrefix' | 'onStoreFailure' | 'storeTimeoutMs' | 'report';

export interface SqsPacingOptions<Message> extends Pick<SetupOptions, SharedOption | 'clock' | 'random' | 'sleep'> {
  /** `new SQS()`, from `@aws-sdk/client-sqs`. */
  readonly sqs: SqsApi;
  /** Gives each key its own pace. Messages without one share a pace. @default - one pace for all */
  readonly key?: (record: Message) => unknown;
  /** In a connected function, in place of `key`: the tenant whose plan and counters the message uses. */
  readonly caller?: (record: Message) => Caller | undefined | Promise<Caller | undefined>;
  /** @default - 1, or a limiter's `defaultCost` */
  readonly cost?: (record: Message) => number;
  /** What to reserve for the limits that have a `unit`. @default - nothing */
  readonly units?: (record: Message) => Units;
  /** How long a new message waits for its turn before it is handed back. @default 5000 */
  readonly maxWaitMs?: number;
  /** Another message starts only if the function has this long left, plus the slowest message's time. @default 2000 */
  readonly reserveMs?: number;
  /** Messages that are handed back return at random over this long. @default 30000 */
  readonly spreadMs?: number;
}

export interface SqsContext {
  getRemainingTimeInMillis(): number;
}

const MAX_DELAY_MS = 900_000;
/** A message's `key` may be anything, so it travels as the user's id, which is never logged. */
const keyOf: KeyOf = (_by, { userId }) => `queue#${userId}`;
const DOOR: Door = {
  what: 'withSqsPacing()',
  functions: 'key caller cost units',
  others: 'sqs maxWaitMs reserveMs spreadMs',
  // Handing a message back does no harm, so there is no reason to exceed the pace while the store is down.
  onStoreFailure: 'closed',
  keyOf,
};

/**
 * Makes an SQS handler that calls `handler` for each message, at the pace of the limits across all instances. A message
 * without a turn is sent to its queue again, with a delay. One for which `handler` throws stays for the redrive policy.
 *
 * A copy keeps the body, the attributes, the group and the trace header. Its delay is at most 15 minutes, or half the
 * queue's retention. A message that has failed before goes first, and its copy carries the count, so the handler gets
 * `maxReceiveCount` tries in all. An instance handles one message at a time.
 */
export function withSqsPacing<Message extends SqsRecord, Context extends SqsContext>(
  handler: (record: Message, context: Context) => unknown,
  options: SqsPacingOptions<Message>,
): (event: { readonly Records: readonly Message[] }, context: Context) => Promise<void> {
  const { sqs, key, caller, cost, units, random = Math.random } = options;
  if (typeof sqs?.sendMessage !== 'function') {
    throw new TypeError('"sqs" cannot send messages. Pass new SQS() from @aws-sdk/client-sqs, not an SQSClient.');
  }
  const setup = setUp(options, DOOR);
  const { connected, policy } = setup;
  checkPace(setup, key !== undefined, caller !== undefined);
  const maxWaitMs = wholeNumber('"maxWaitMs"', options.maxWaitMs ?? 5000, 0, MAX_DELAY_MS);
  const reserveMs = wholeNumber('"reserveMs"', options.reserveMs ?? 2000, 0, MAX_DELAY_MS);
  const spreadMs = wholeNumber('"spreadMs"', options.spreadMs ?? 30_000, 0, MAX_DELAY_MS);
  const delaySeconds = (waitMs: number): number =>
    Math.max(1, Math.ceil((Math.min(waitMs, MAX_DELAY_MS - spreadMs) + random() * spreadMs) / 1000));

  return async ({ Records: records }, context) => {
    if (!Array.isArray(records)) throw new TypeError('The event has no "Records". Use this as an SQS handler.');
    const queue = new Queue(sqs, records[0]?.eventSourceARN);
    // Half, so that a call that hangs leaves time for the next step.
    const inTime = (): AbortSignal =>
      AbortSignal.timeout(Math.max(1, Math.floor(Math.min(context.getRemainingTimeInMillis(), MAX_DELAY_MS) / 2)));
    const batch = new MessageBatch<Message>(records, {
      setup,
      maxWaitMs,
      reserveMs,
      handle: (record) => handler(record, context),
      isSpent: (record) => queue.isSpent(record, inTime()),
      requestFor: async (record) => ({
        route: {
          cost: validCost('"cost"', cost?.(record) ?? connected?.defaultCost ?? 1),
          units: units && validUnits('"units"', units(record), setup.units),
          limits: [],
          onStoreFailure: policy.onStoreFailure,
        },
        caller: connected
          ? principalOf(setup, validCaller(await caller?.(record)))
          : { tenantId: '', userId: idOf(key?.(record)) },
        seesEnd: true,
      }),
      remainingMs: () => context.getRemainingTimeInMillis(),
    });
    await batch.run();
    if (batch.postponed.size + batch.failed.size === 0) return;

    const sending = inTime();
    const stuck = await errorsOf([...batch.postponed.keys()], async (record) => {
      // Later messages of its group would overtake a copy.
      if (batch.isFifo) throw new Error('It had no turn, or follows one that failed, and a FIFO queue takes no copy.');
      await queue.sendAgain(record, delaySeconds(batch.postponed.get(record) as number), sending);
    });
    const handedBack = batch.postponed.size - stuck.size;
    if (handedBack > 0) setup.report({}, [{ metric: 'HandedBack', count: handedBack }]);
    await failOnly(new Map([...batch.failed, ...stuck]), records, { queue, setup, signal: inTime() });
  };
}

/**
 * Deletes the other messages and throws. Returning `batchItemFailures` instead would lose the failed ones under a
 * mapping without ReportBatchItemFailures, and the event does not show which kind it came from.
 */
async function failOnly(
  failures: ReadonlyMap<SqsRecord, unknown>,
  records: readonly SqsRecord[],
  { queue, setup, signal }: { queue: Queue; setup: Setup; signal: AbortSignal },
): Promise<void> {
  if (failures.size === 0) return;
  setup.report({}, [{ metric: 'MessageFailed', count: failures.size }]);
  const finished = records.filter((record) => !failures.has(record));
  const undeleted = await errorsOf(finished, (record) => queue.acknowledge(record, signal));
  const all = [...failures, ...undeleted];
  const causes = all.slice(0, 10).map(([{ messageId }, error]) => `${messageId}: ${error}`);
  throw new AggregateError(
    all.map(([, error]) => error),
    `${all.length} of ${records.length} messages stay on the queue. ${causes.join('; ')}`,
  );
}

function checkPace(setup: Setup, hasKey: boolean, hasCaller: boolean): void {
  const { policy, connected } = setup;
  if (connected) {
    if (hasKey) throw new TypeError('A connected function counts by tenant. Pass "caller" in place of "key".');
    if (!hasCaller) requireNoPersonalLimit(setup);
    return;
  }
  if (hasCaller)
    throw new TypeError('"caller" is for a function that is connected to a RateLimiter. Pass "key" instead.');
  if (policy.shadow || Object.keys({ ...policy.plans, ...policy.requestLimits }).length > 0) {
    throw new Error('A queue is paced by "limits" alone. Remove "plans", "requestLimits" and "shadow".');
  }
  const subjects = new Set(Object.values(policy.limits).map(({ by }) => by));
  if (subjects.size > 1 || (hasKey && subjects.has('service'))) {
    throw new Error(
      'All of a queue\'s limits count one subject. Give them the same "by", and no "key" if that is the service.',
    );
  }
}
