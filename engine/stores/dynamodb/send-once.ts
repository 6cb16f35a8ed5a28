import { setTimeout as sleep } from 'node:timers/promises';
import {
  type DynamoDBClient,
  GetItemCommand,
  type GetItemCommandInput,
  UpdateItemCommand,
} from '@aws-sdk/client-dynamodb';
import { closeIdleConnections } from '../../idle-connections';

/** How long a call goes on after its request gave up, so that a slow handshake serves the next request. */
export const LINGER_MS = 5000;
/** Few, because calls that hang must not fill the client's pool of connections. */
export const MAX_LINGERING = 2;
/** How long the next call waits for a lingering one, rather than begin another handshake. */
const HANDOVER_MS = 150;

interface Lingering {
  count: number;
  latest?: Promise<unknown>;
}

type Operation = 'GetItem' | 'UpdateItem';

/** Makes one call, and fails as the SDK would. */
export type Post = (operation: Operation, input: GetItemCommandInput) => Promise<unknown>;

/** Errors that a wrong clock causes, or a freeze between signing and sending. Such a call changed nothing. */
export const SIGNATURE_REFUSED = /Signature|Skew|RequestExpired/;

/** For the clients that `leanClient` has made. */
export const shortcuts = new WeakMap<DynamoDBClient, Post>();
const lingering = new WeakMap<DynamoDBClient, Lingering>();

/** Takes the place of the SDK's retries. The signer finds its own place in the pipeline by this name. */
const NO_RETRIES = { name: 'retryMiddleware', step: 'finalizeRequest', priority: 'high', override: true } as const;

/**
 * The SDK repeats a write whose reply was lost, which would charge twice, and waits between attempts, which would
 * spend the deadline. This does neither, whatever the client's own settings.
 */
export async function sendOnce<Output>(
  client: DynamoDBClient,
  operation: Operation,
  input: GetItemCommandInput,
  signal: AbortSignal,
): Promise<Output> {
  const state = lingering.get(client);
  if (state?.latest) {
    await Promise.race([state.latest, sleep(HANDOVER_MS)]);
    state.latest = undefined;
  }
  try {
    return (await send(client, operation, input, signal)) as Output;
  } catch (error) {
    // The signature was refused, so nothing was written, and the signer has now learnt the server's time.
    if (!(error as { $metadata?: { clockSkewCorrected?: boolean } }).$metadata?.clockSkewCorrected) throw error;
    if (!SIGNATURE_REFUSED.test((error as Error).name)) throw error;
    return (await send(client, operation, input, signal)) as Output;
  }
}

async function send(
  client: DynamoDBClient,
  operation: Operation,
  input: GetItemCommandInput,
  signal: AbortSignal,
): Promise<unknown> {
  signal.throwIfAborted();
  closeIdleConnections(client);
  const post = shortcuts.get(client);
  const own = post ? undefined : new AbortController();
  const sent = post?.(operation, input) ?? client.send(commandFor(operation, input), { abortSignal: own?.signal });
  const giveUp = (): void => linger(client, sent, own);
  signal.addEventListener('abort', giveUp);
  try {
    return await sent;
  } finally {
    signal.removeEventListener('abort', giveUp);
  }
}

function commandFor(operation: Operation, input: GetItemCommandInput): GetItemCommand {
  const command = (
    operation === 'GetItem' ? new GetItemCommand(input) : new UpdateItemCommand(input)
  ) as GetItemCommand;
  command.middlewareStack.add((next) => next, NO_RETRIES);
  return command;
}

function linger(client: DynamoDBClient, sent: Promise<unknown>, own: AbortController | undefined): void {
  const state = lingering.get(client) ?? { count: 0 };
  lingering.set(client, state);
  if (own && state.count >= MAX_LINGERING) {
    own.abort();
    return;
  }
  state.count++;
  const timer = setTimeout(() => own?.abort(), LINGER_MS).unref();
  state.latest = Promise.allSettled([sent]).then(() => {
    clearTimeout(timer);
    state.count--;
  });
}
