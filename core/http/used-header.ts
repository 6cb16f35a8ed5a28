import { validCost } from '../algorithms/options';
import { type Units, validUnits } from '../algorithms/units';
import { quote } from '../validate';

/** The response header in which a backend tells the proxy what a request used. */
export const USED_HEADER = 'X-Limiter-Used';

/** The response header in which a backend names the limits that a success clears. */
export const CLEAR_HEADER = 'X-Limiter-Clear';

/** Totals by unit. `COST` stands for the limits that have none. */
export type Totals = ReadonlyMap<string, number>;
export const COST = '';

/** What the limits that a request meets can be settled in. */
interface Settleable {
  /** Absent: any. */
  readonly units?: readonly string[];
  readonly takesCost: boolean;
}

const MAX_HEADER_LENGTH = 2000;
/** Python and Java write a whole float as `340.0`. */
const AMOUNT = /^(?:([^=\s]+)\s*=\s*)?(\d+)(?:\.0+)?$/;

/** Throws unless the limits can take this true cost, or these true amounts. */
export function totalsOf(actual: number | Units, { units, takesCost }: Settleable): Totals {
  if (typeof actual === 'object' && actual !== null) {
    return new Map(Object.entries(validUnits('The settlement', actual, units)));
  }
  validCost('The cost to settle', actual);
  if (takesCost || !units?.length) return new Map([[COST, actual]]);
  throw new RangeError(
    `The cost to settle is ${actual}, but every limit counts a unit. Name it, as in { ${quote(units[0])}: ${actual} }.`,
  );
}

export function usedHeaderOf(totals: Totals): string {
  // The cost comes first.
  return [...totals]
    .sort(([a], [b]) => a.localeCompare(b))
    .map(([unit, amount]) => (unit === COST ? amount : `${unit}=${amount}`))
    .join(', ');
}

/** Reads `tokens=340`, a bare cost, or a list of those. Throws if any part is wrong, so that none is half charged. */
export function parseUsedHeader(text: string, settleable: Settleable): Totals {
  const refuse = (problem: string): never => {
    throw new RangeError(`${USED_HEADER} is ${quote(text.slice(0, 100))}, and is ignored. ${problem}`);
  };
  if (text.length > MAX_HEADER_LENGTH) refuse(`Keep it within ${MAX_HEADER_LENGTH} characters.`);
  const totals = new Map<string, number>();
  for (const part of text.split(/[,;]/)) {
    const [, unit = COST, digits] = AMOUNT.exec(part.trim()) ?? refuse('Write whole numbers, as in "tokens=340".');
    // `tokens=1,200` is 1,200 tokens to its writer, and not one token and a cost of 200.
    if (unit === COST && totals.size > 0) refuse('Write a bare cost first, and numbers without separators.');
    if (totals.has(unit)) refuse(`Name ${quote(unit)} once.`);
    try {
      const amount = Number(digits);
      totalsOf(unit === COST ? amount : { [unit]: amount }, settleable);
      totals.set(unit, amount);
    } catch (error) {
      refuse((error as Error).message);
    }
  }
  return totals;
}
