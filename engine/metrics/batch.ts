import { type Count, type Dimension, dimensionsOf } from '../../core/policy/metrics';
import type { Incident } from './incidents';

type Counts = Map<Count, number>;

interface Source {
  readonly tenantId?: string;
  readonly plan?: string;
  readonly route?: string;
}

/** A log line: how many requests of one source met the same thing. Without a source, it stands for all the rest. */
interface Detail extends Source {
  readonly event: Count;
  count: number;
  readonly limit?: string;
  readonly reason?: string;
}

/** These bound a batch's memory and its log lines, however many tenants a flood uses. */
const DETAILS_KEPT = 1000;
const DETAILS_WRITTEN = 10;
const REASON_LENGTH = 300;
/** CloudWatch takes 100 values in a line. */
const LATENCY_SAMPLES = 50;

/** What one instance has seen since it last wrote. */
export class MetricBatch {
  readonly totals: Counts = new Map();
  readonly breakdowns: ReadonlyMap<Dimension, Map<string, Counts>>;
  /** A uniform sample, in milliseconds. */
  readonly latencies: number[] = [];
  private latenciesSeen = 0;
  private readonly sources = new Map<Count, Map<string, Detail>>();

  constructor(
    readonly startedAt: number,
    dimensions: readonly Dimension[],
  ) {
    this.breakdowns = new Map(dimensions.map((dimension) => [dimension, new Map()]));
  }

  add(incident: Incident, source: Source): void {
    const { metric, limits = [], count = 1 } = incident;
    if (metric === 'ControlsInForce') {
      this.totals.set(metric, Math.max(count, this.totals.get(metric) ?? 0));
      return;
    }
    increment(this.totals, metric, count);
    for (const [dimension, byValue] of this.breakdowns) {
      if (!dimensionsOf(metric).includes(dimension)) continue;
      for (const value of dimension === 'limit' ? new Set(limits) : [source[dimension]]) {
        if (value !== undefined) increment(mapAt(byValue, value), metric, count);
      }
    }
    if (metric !== 'Allowed') this.addDetail(incident, source);
  }

  addLatency(ms: number): void {
    const seen = ++this.latenciesSeen;
    const slot = seen <= LATENCY_SAMPLES ? seen - 1 : Math.floor(Math.random() * seen);
    if (slot < LATENCY_SAMPLES) this.latencies[slot] = Math.round(ms * 10) / 10;
  }

  /** The largest sources of each event, and one entry for the rest, so that the counts add up to the metric. */
  details(): Detail[] {
    return [...this.sources].flatMap(([event, details]) => {
      const largest = [...details.values()].sort((a, b) => b.count - a.count).slice(0, DETAILS_WRITTEN);
      const rest = largest.reduce((left, { count }) => left - count, this.totals.get(event) ?? 0);
      return rest > 0 ? [...largest, { event, count: rest }] : largest;
    });
  }

  private addDetail({ metric, limits, reason: fullReason, count = 1 }: Incident, source: Source): void {
    const details = mapAt(this.sources, metric);
    const [limit, reason] = [limits?.join(), fullReason?.slice(0, REASON_LENGTH)];
    const key = JSON.stringify([source.tenantId, source.plan, source.route, limit, reason]);
    const known = details.get(key);
    if (known) known.count += count;
    else if (details.size < DETAILS_KEPT) details.set(key, { event: metric, count, ...source, limit, reason });
  }
}

function increment(counts: Counts, metric: Count, count: number): void {
  counts.set(metric, (counts.get(metric) ?? 0) + count);
}

function mapAt<Key, InnerKey, Value>(maps: Map<Key, Map<InnerKey, Value>>, key: Key): Map<InnerKey, Value> {
  const inner = maps.get(key) ?? new Map<InnerKey, Value>();
  maps.set(key, inner);
  return inner;
}
