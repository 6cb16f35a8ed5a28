import { PRICES } from '../cli/simulate/bill';
import type { Contender } from './contenders';
import { benchTable, type Calls } from './engine';
import { percentile } from './percentile';
import { atTime } from './virtual-clock';
import { type Arrival, seeded } from './workloads';

export interface Cost {
  /** Per decision. */
  readonly writes: number;
  readonly reads: number;
  readonly dollarsPerMillion: number;
}

interface Result extends Cost {
  readonly admitted: number;
  readonly p50Ms: number;
  readonly p99Ms: number;
}

/** Replays arrivals on a virtual clock against a fresh table. Requests that arrive together really race. */
export async function replay(contender: Contender, arrivals: readonly Arrival[], addedMs = 0): Promise<Result> {
  const table = await benchTable(contender.keyAttribute, addedMs);
  const random = seeded(7);
  const size = 1 + arrivals.reduce((highest, { instances }) => Math.max(highest, ...instances), 0);
  const fleet = Array.from({ length: size }, () => contender.instance(table, random));
  const times: number[] = [];
  let admitted = 0;
  try {
    for (const { at, key, instances } of arrivals) {
      const decide = async (instance: number): Promise<void> => {
        const started = performance.now();
        if (await atTime(at, () => fleet[instance]?.(key))) admitted++;
        times.push(performance.now() - started);
      };
      await Promise.all(instances.map(decide));
    }
  } finally {
    await table.drop();
  }
  return {
    ...costOf(table.calls, times.length),
    admitted,
    p50Ms: percentile(times, 0.5),
    p99Ms: percentile(times, 0.99),
  };
}

export function costOf({ writes, cheapReads, consistentReads }: Calls, decisions: number): Cost {
  return {
    writes: writes / decisions,
    reads: (cheapReads + consistentReads) / decisions,
    dollarsPerMillion: (writes * PRICES.writeUnits + (consistentReads + cheapReads / 2) * PRICES.readUnits) / decisions,
  };
}

export function callsOf({ writes, reads }: Cost): string {
  return writes.toFixed(3) + (reads > 0 ? ` + ${reads.toFixed(3)}` : '');
}

export function cellOf(cost: Cost, ...admitted: [] | [number]): string {
  return [callsOf(cost), `$${cost.dollarsPerMillion.toFixed(2)}`, ...admitted].join(', ');
}
