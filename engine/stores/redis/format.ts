import type { Limit, State } from '../../../core/algorithms';
import type { Change } from '../../../core/algorithms/transition';

/** A state as text. No part holds `|` or a line break. */
export interface Parts {
  /** What the numbers of `body` mean. The script only compares it. */
  readonly settings: string;
  readonly conversion: string;
  readonly body: string;
}

/** How one family of algorithms is stored, and the Lua that does to it what `core/algorithms` does. */
export interface Format<S extends State = State, L extends Limit = Limit> {
  /**
   * The body of a Lua function of `body` (empty for a new counter) and `plan`, which holds `numbers` from index 5. It
   * sees the change as `operation`, `now`, `cost`, `chargedAt` and `holder`, and the counter's `conversion`. It
   * may fill in `lines` and `fields`, which are stored if the change is. It returns whether the cost fits, the
   * body after the operation, and until when that matters; or nothing, if the caller must work the change out.
   */
  readonly lua: string;
  /** Whether `numbers` are the same at any time. */
  readonly isTimeless?: boolean;
  /** Whether the body can be read only with the settings that it was written under. */
  dependsOnSettings(change: Change): boolean;
  settings(state: S): string;
  conversion(state: S): string;
  body(state: S): string;
  decode(parts: Parts): S;
  /** What the script needs and cannot work out. They depend on the settings of `state`, never on its usage. */
  numbers(limit: L, state: S, change: Change): (number | string | boolean)[];
  mattersUntil(state: S, now: number): number;
}

export function words(text: string): string[] {
  return text === '' ? [] : partsOf(text, ' ', 0, text.length);
}

/** What `slice` and `split` give. On such short texts, `split` spends most of its time leaving JavaScript. */
export function partsOf(text: string, separator: string, from: number, end: number): string[] {
  const parts: string[] = [];
  for (let start = from; start <= end; ) {
    const found = text.indexOf(separator, start);
    const to = found < 0 || found > end ? end : found;
    parts.push(text.slice(start, to));
    start = to + 1;
  }
  return parts;
}
