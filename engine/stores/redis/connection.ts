import { setTimeout as sleep } from 'node:timers/promises';
import type { RedisPolicy } from '../../../core/policy/redis-policy';
import { StoreUnavailableError } from '../store';
import { scriptRunner } from './clients';
import { type Client, connect, shardReady } from './connect';
import type { ReadCredentials, RedisLogin } from './credentials';
import { asNotApplied, redisErrorOf } from './errors';
import type { RunScript } from './script-store';

interface ConnectionOptions {
  readonly policy: RedisPolicy;
  readonly readCredentials?: ReadCredentials;
  /** How long a connection that was idle gets to show that it is alive. */
  readonly probeMs: number;
  readonly clock: () => number;
}

const CONNECT_MS = 3000;
const TRUSTED_IDLE_MS = 2000;

/**
 * An instance's link to Redis. Lambda freezes an instance between requests, so nothing here relies on the
 * background: the request that finds the link broken mends it, before it sends anything that counts.
 */
export class Connection {
  private client?: Client;
  private opening?: Promise<Client>;
  private credentials?: RedisLogin;
  private heardAt = 0;

  constructor(private readonly options: ConnectionOptions) {}

  readonly run: RunScript = async (script, key, args, call) => {
    const { signal } = call;
    const client = (await this.living(key)) ?? (await this.reopen(signal).catch(asNotApplied));
    // Whatever went wrong, a new connection looks the name up again, and so finds the primary after a failover.
    const drop = (): void => this.drop(client);
    const fail = (error: Error): never => {
      drop();
      throw error instanceof StoreUnavailableError ? error : redisErrorOf(error.message);
    };
    await shardReady(client, key).catch(fail).catch(asNotApplied);
    signal.throwIfAborted();
    signal.addEventListener('abort', drop);
    try {
      const reply = await scriptRunner(client)(script, key, args, call).catch(fail);
      this.heardAt = this.options.clock();
      return reply;
    } finally {
      signal.removeEventListener('abort', drop);
    }
  };

  /** Goes on when the request that began it gives up, so that a slow handshake serves the next one. */
  open(): Promise<Client> {
    this.opening ??= this.logIn(AbortSignal.timeout(CONNECT_MS))
      .then((client) => {
        this.heardAt = this.options.clock();
        this.client = client;
        return client;
      })
      .finally(() => {
        this.opening = undefined;
      });
    return this.opening;
  }

  close(): void {
    if (this.client) this.drop(this.client);
  }

  /** A connection can die unnoticed during a freeze. A charge sent into it could not be repeated, so a read goes first. */
  private async living(key: string): Promise<Client | undefined> {
    const { client, options } = this;
    if (client === undefined) return undefined;
    if (client.status === 'ready') {
      if (options.clock() - this.heardAt < TRUSTED_IDLE_MS) return client;
      const answered = client.exists(key).then(
        () => true,
        () => false,
      );
      if (await Promise.race([answered, sleep(options.probeMs, false, { ref: false })])) return client;
    }
    this.drop(client);
    return undefined;
  }

  /** An attempt from before this request may have run out of time while frozen, which says nothing about the server. */
  private async reopen(signal: AbortSignal): Promise<Client> {
    const inherited = await this.opening?.catch(() => undefined);
    signal.throwIfAborted();
    return inherited ?? this.client ?? this.open();
  }

  /** The secret is read again only when its last value fails, as it does after a rotation. */
  private async logIn(signal: AbortSignal): Promise<Client> {
    const { policy, readCredentials } = this.options;
    if (readCredentials === undefined) return connect(policy, {}, signal);
    const last = this.credentials;
    let failure: unknown;
    try {
      if (last) return await connect(policy, last, signal);
    } catch (error) {
      if (signal.aborted) throw error;
      failure = error;
    }
    const current = await readCredentials(signal);
    this.credentials = current;
    if (current.password === last?.password && current.username === last?.username) throw failure;
    return connect(policy, current, signal);
  }

  private drop(client: Client): void {
    client.disconnect();
    if (this.client === client) this.client = undefined;
  }
}
