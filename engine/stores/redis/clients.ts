import type { Writable } from 'node:stream';
import { redisErrorOf } from './errors';
import type { RunScript } from './script-store';

/** A `Redis` or `Cluster` of ioredis. */
export interface IoRedisClient {
  evalsha(sha: string, keyCount: number, ...args: string[]): Promise<unknown>;
  eval(source: string, keyCount: number, ...args: string[]): Promise<unknown>;
}

/** A client or cluster of node-redis. */
export interface NodeRedisClient {
  evalSha(sha: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>;
  eval(source: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>;
}

interface IoRedisSettings {
  readonly isCluster?: boolean;
  readonly stream?: Writable;
  readonly options?: { readonly autoResendUnfulfilledCommands?: boolean; readonly retryDelayOnFailover?: number };
}

export function scriptRunner(client: IoRedisClient | NodeRedisClient): RunScript {
  if (typeof client?.eval !== 'function' || !('evalSha' in client || 'evalsha' in client)) {
    // The value is not shown, since it may be a URL with a password.
    throw new TypeError('"client" is no Redis client. Pass one of ioredis or node-redis.');
  }
  if ('evalSha' in client) {
    return loadingOnDemand((method, code, key, args) => client[method](code, { keys: [key], arguments: args }));
  }
  refuseResending(client as IoRedisSettings);
  return loadingOnDemand((method, code, key, args) => {
    gatherWrites(client as IoRedisSettings);
    return client[method === 'eval' ? 'eval' : 'evalsha'](code, 1, key, ...args);
  });
}

/** Beyond this, what has gathered is sent, so that the server works on it while the next commands are prepared. */
const GATHERED_BYTES = 4096;

/** ioredis makes a system call for each command, which is half its cost. Those of one tick can share one. */
function gatherWrites({ stream }: IoRedisSettings): void {
  if (stream === undefined) return;
  if (stream.writableCorked === 0) process.nextTick(() => stream.uncork());
  else if (stream.writableLength > GATHERED_BYTES) stream.uncork();
  else return;
  stream.cork();
}

type Send = (method: 'eval' | 'evalSha', code: string, key: string, args: string[]) => Promise<unknown>;

/** A server that does not know the script has not run it, so this is the one error after which a call is repeated. */
function loadingOnDemand(send: Send): RunScript {
  return ({ sha, source }, key, args, call) =>
    send('evalSha', sha, key, args).catch((error: Error) => {
      if (!error.message.startsWith('NOSCRIPT')) fail(error);
      call.signal.throwIfAborted();
      return send('eval', source, key, args).catch(fail);
    });
}

function fail({ message }: Error): never {
  throw redisErrorOf(message);
}

function refuseResending({ isCluster, options }: IoRedisSettings): void {
  if (!(isCluster ? options?.retryDelayOnFailover : options?.autoResendUnfulfilledCommands)) return;
  const fix = isCluster ? 'retryDelayOnFailover: 0' : 'autoResendUnfulfilledCommands: false';
  throw new TypeError(
    `"client" repeats a command whose reply was lost, which would charge a request twice. Create it with { ${fix} }.`,
  );
}
