import type { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { LRUCache } from 'lru-cache';
import { DAY_MS } from '../../core/algorithms/calendar';
import { KEY_SPACES, TTL_ATTRIBUTE } from '../../core/policy/table-keys';
import type { QuotaThresholdDetail } from '../../core/policy/thresholds';
import { sha256 } from '../digest';
import { Deadline } from '../limiter/deadline';
import type { Watch } from '../limiter/decider';
import { type ReportUsage, safely } from '../limiter/usage-incident';
import { ttlFor } from '../stores/dynamodb/plan-write';
import { Table } from '../stores/dynamodb/table';
import { Update } from '../stores/dynamodb/update';
import { eventBus, MAX_EVENTS } from './event-bus';
import { type Level, levelsPassed } from './levels';

interface ThresholdParts {
  readonly percents: readonly number[] | undefined;
  readonly client: DynamoDBClient;
  /** The limiter's own table, which holds the marks. */
  readonly tableName: string;
  /** With `keyPrefix`, it names the limiter in events. It is the same in every Region. */
  readonly recordTableName: string;
  readonly keyPrefix: string;
  readonly report?: ReportUsage;
}

/** The longest that a request waits for its events. */
const TIMEOUT_MS = 1000;
/** How long an instance leaves a level alone after it has failed to send it. */
const PAUSE_MS = 10_000;
const MAX_REMEMBERED = 10_000;

/** Sends an event for each level that a quota has passed and that is not marked, and then marks it. */
export function thresholdWatch(parts: ThresholdParts): Watch | undefined {
  const { percents, client, recordTableName: tableName, keyPrefix, report } = parts;
  if (!percents?.length) return undefined;
  const [table, publish] = [new Table(client, parts.tableName), eventBus(client)];
  /** By mark: until when there is nothing to do. */
  const quiet = new LRUCache<string, number>({ maxSize: MAX_REMEMBERED, sizeCalculation: () => 1 });
  const keyOf = ({ id }: QuotaThresholdDetail): string => KEY_SPACES.notice(keyPrefix) + id;

  const send = async (levels: readonly Level[], signal: AbortSignal): Promise<void> => {
    const details = levels.map(({ mark, detail }) => {
      return { id: sha256(`${tableName} ${keyPrefix} ${mark}`).slice(0, 32), tableName, keyPrefix, ...detail };
    });
    const marks = await Promise.all(details.map((detail) => table.get(keyOf(detail), { consistent: true, signal })));
    const unsent = details.filter((_, i) => marks[i] === undefined);
    if (unsent.length > 0) await publish(unsent, signal);
    await Promise.all(unsent.map((detail) => table.write(keyOf(detail), markOf(detail), signal)));
  };

  return async (results, now) => {
    const passed = results.flatMap((result) => levelsPassed(percents, result, now));
    const due = passed.filter(({ mark }) => now >= (quiet.get(mark) ?? 0));
    for (const { mark } of due) quiet.set(mark, now + PAUSE_MS);
    const deadline = new Deadline(TIMEOUT_MS);
    while (due.length > 0) {
      const levels = due.splice(0, MAX_EVENTS);
      try {
        await deadline.run(({ signal }) => send(levels, signal));
        for (const { mark } of levels) quiet.set(mark, Infinity);
      } catch (error) {
        const { tenantId, limitName } = (levels[0] as Level).detail;
        safely(report)({ metric: 'ThresholdFailed', tenantId, limit: limitName, reason: String(error) });
      }
    }
  };
}

function markOf({ periodEnd }: QuotaThresholdDetail): Update {
  const update = new Update();
  update.set(update.name(TTL_ATTRIBUTE), update.number(ttlFor(Date.parse(periodEnd) + DAY_MS)));
  return update;
}
