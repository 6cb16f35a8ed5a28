import type { Work } from './deadline';

/** Together they outlast a fault of a quarter of a second, and leave part of the default deadline for a write. */
const BACK_OFF_MS = [20, 40, 80, 160];

interface RetryPolicy {
  readonly isSafe: (error: unknown) => boolean;
  /** After this long without an answer, a second attempt starts beside the first. Only for idempotent work. */
  readonly silenceMs?: number;
}

/** The work, repeated a few times after the failures that allow it. The first answer wins. */
export function retrying<T>(work: Work<T>, { isSafe, silenceMs }: RetryPolicy): Work<T> {
  return (call) =>
    new Promise<T>((resolve, reject) => {
      let [failures, underWay, done] = [0, 0, false];
      let timer: NodeJS.Timeout | undefined;
      const finish = (settle: () => void): void => {
        done = true;
        clearTimeout(timer);
        // Frees the connection of the attempt that lost.
        if (underWay > 0) call.abort();
        settle();
      };
      const fail = (error: unknown): void => {
        underWay--;
        if (done || underWay > 0) return;
        const backOffMs = BACK_OFF_MS[failures++];
        clearTimeout(timer);
        if (backOffMs === undefined || !isSafe(error)) finish(() => reject(error));
        else timer = setTimeout(attempt, backOffMs);
      };
      const attempt = (): void => {
        if (call.isAborted) return;
        if (underWay++ === 0 && silenceMs !== undefined) timer = setTimeout(attempt, silenceMs);
        work(call).then((value) => {
          underWay--;
          finish(() => resolve(value));
        }, fail);
      };
      attempt();
    });
}
