import { quote } from '../core/validate';

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;

/** Parses JSON that may hold ids. An integer that a JavaScript number would round becomes the string of its digits. */
export function parseKeepingDigits(json: string): unknown {
  // Parsed first in any case, since the pattern takes linear time only on valid JSON.
  const parsed: unknown = JSON.parse(json);
  if (!someLostDigits(parsed)) return parsed;
  const isTooLong = (token: string): boolean => /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
  return JSON.parse(json.replace(STRING_OR_NUMBER, (token) => (isTooLong(token) ? `"${token}"` : token)));
}

function someLostDigits(parsed: unknown): boolean {
  // Not recursive, since JSON may be nested deeper than the stack.
  const containers: object[] = [{ parsed }];
  for (const container of containers) {
    for (const key in container) {
      const value: unknown = container[key as keyof object];
      if (hasLostDigits(value)) return true;
      if (typeof value === 'object' && value !== null) containers.push(value);
    }
  }
  return false;
}

/** Whether the value is a number so large that several ids share it. */
export function hasLostDigits(value: unknown): boolean {
  return typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER;
}

/** The id that a string or a number names. Empty for any other value. */
export function idOf(value: unknown): string {
  if (hasLostDigits(value)) {
    throw new RangeError(
      `The id ${quote(value)} is too large for a number, so it may stand for several callers. Pass it as a string or a bigint.`,
    );
  }
  return typeof value === 'string' || typeof value === 'number' || typeof value === 'bigint' ? String(value) : '';
}
