interface Pause {
  /** Rejects with the signal's reason, as `fetch` does. */
  readonly over: Promise<void>;
  /** Cuts the pause short. */
  end(): void;
}

export function pause(ms: number, signal: AbortSignal): Pause {
  let end = (): void => {};
  const over = new Promise<void>((resolve, reject) => {
    end = () => {
      clearTimeout(timer);
      signal.removeEventListener('abort', end);
      if (signal.aborted) reject(signal.reason);
      else resolve();
    };
    const timer = setTimeout(end, Math.ceil(ms));
    signal.addEventListener('abort', end);
    if (signal.aborted) end();
  });
  return { over, end };
}
