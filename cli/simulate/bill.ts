import { DAY_MS } from '../../core/algorithms/calendar';
import type { Enforcement } from '../../core/policy';

const PRICES_AS_OF = 'November 2026';
/** List prices in us-east-1, in US dollars for a million. */
export const PRICES = {
  writeUnits: 0.625,
  readUnits: 0.125,
  invocations: 0.2,
  armGbSeconds: 13.3334,
  restRequests: 3.5,
  httpRequests: 1,
};
const MONTH_MS = 30 * DAY_MS;
const SHORTEST_LOG_MS = 60_000;
/** A refusal is found by an eventually consistent read. */
const READ_UNITS_PER_REFUSAL = 0.5;

/** What happened within the log's time. */
interface BilledVolume {
  readonly spanMs: number;
  /** Requests that reach the authorizer. */
  readonly authorized: number;
  /** Requests that reach a proxy, and those of them that it passes on. */
  readonly proxied: number;
  readonly passedOn: number;
  /** Requests that reach a backend. */
  readonly served: number;
  readonly refused: number;
  readonly writes: number;
  readonly recordReads: number;
  readonly memoryMb: Partial<Record<Enforcement, number>>;
  readonly durationMs: number;
  readonly backendMs: number;
  readonly isHttpApi?: boolean;
}

interface BillLine {
  readonly item: string;
  readonly quantity: number;
  readonly dollarsPerMillion: number;
  readonly dollars: number;
}

export interface Bill {
  readonly lines: readonly BillLine[];
  /** The sum of the lines: what the limiter adds in a month. */
  readonly dollars: number;
  /** What the API costs with or without a limiter, for comparison. */
  readonly gateway: BillLine;
  readonly assumptions: readonly string[];
}

/** The log's traffic, repeated for 30 days. A log of less than a minute gives no estimate. */
export function monthlyBill(usage: BilledVolume): Bill | undefined {
  const { spanMs, authorized, proxied, passedOn, served, refused, writes, recordReads, durationMs, backendMs } = usage;
  const { authorizer: authorizerMb = 0, proxy: proxyMb = 0 } = usage.memoryMb;
  const megabyteMs = authorized * authorizerMb * durationMs + proxyMb * (proxied * durationMs + passedOn * backendMs);
  if (spanMs < SHORTEST_LOG_MS) return undefined;
  const line = (item: string, inLog: number, dollarsPerMillion: number): BillLine => {
    const quantity = (inLog * MONTH_MS) / spanMs;
    return { item, quantity: Math.round(quantity), dollarsPerMillion, dollars: (quantity * dollarsPerMillion) / 1e6 };
  };
  const lines = [
    line('DynamoDB write units', writes, PRICES.writeUnits),
    line('DynamoDB read units', recordReads + refused * READ_UNITS_PER_REFUSAL, PRICES.readUnits),
    line('Lambda invocations', authorized + proxied, PRICES.invocations),
    line('Lambda GB-seconds', megabyteMs / 1024 / 1000, PRICES.armGbSeconds),
  ];
  return {
    lines,
    dollars: lines.reduce((sum, { dollars }) => sum + dollars, 0),
    gateway: line(
      'API Gateway requests',
      served + proxied - passedOn,
      usage.isHttpApi ? PRICES.httpRequests : PRICES.restRequests,
    ),
    assumptions: [
      `The log's traffic goes on for 30 days, at the list prices of us-east-1 as of ${PRICES_AS_OF}, with no free tier.`,
      authorizerMb > 0 &&
        `The authorizer takes ${durationMs} ms at ${authorizerMb} MB on arm64. The time is assumed; set yours with --duration-ms.`,
      proxyMb > 0 &&
        `A proxy takes ${durationMs} ms at ${proxyMb} MB on arm64, and waits ${backendMs} ms for each backend. Both times are assumed; set yours with --duration-ms and --backend-ms.`,
      'Each subject charged is one write unit, and each refusal half a read unit. One warm instance caches the records.',
      `API Gateway ${proxyMb > 0 ? 'bills the requests that a proxy refuses, but no other refusals' : 'does not bill refused requests'}. Logs, metrics, WAF, storage and your backend are not included.`,
    ].filter((text) => text !== false),
  };
}
