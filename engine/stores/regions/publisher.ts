import { type DynamoDBClient, PutItemCommand } from '@aws-sdk/client-dynamodb';
import type { DynamoDBStreamEvent } from 'aws-lambda';
import { publishedKeySpace } from '../../../core/policy/regions';
import { KEY_SPACES, PARTITION_KEY, TTL_ATTRIBUTE } from '../../../core/policy/table-keys';
import { mapConcurrently } from '../../admin/concurrently';
import { AdminTable } from '../dynamodb/admin-table';
import { blockAttribute, Item } from '../dynamodb/item';
import { decodeRows, encodeRow } from '../dynamodb/quota-attributes';
import { type Attributes, numeric } from '../dynamodb/update';
import { quotaIdOf, quotaIdsIn } from './global-item';

interface PublisherOptions {
  readonly client: DynamoDBClient;
  readonly tableName: string;
  readonly globalTableName: string;
  readonly keyPrefix: string;
  readonly region: string;
}

const VERSION = 'v';
const MAX_ATTEMPTS = 5;
/** One more than a regional item holds when its closed periods move to the archive. */
const PERIODS_KEPT = 10;

/**
 * Copies a Region's quota counts to its own items of the global table. The regional table's stream drives it, so no
 * request waits for it, and the last counts before a tenant goes quiet are published like any others.
 */
export class Publisher {
  private readonly regional: AdminTable;
  private readonly global: AdminTable;

  constructor(private readonly options: PublisherOptions) {
    this.regional = new AdminTable(options.client, options.tableName);
    this.global = new AdminTable(options.client, options.globalTableName);
  }

  /** A record says only that an item changed, so a batch may come late, twice or out of order. */
  async handle({ Records }: DynamoDBStreamEvent): Promise<void> {
    const keySpace = KEY_SPACES.gatewayCounter(this.options.keyPrefix);
    const changed = new Set<string>();
    for (const { eventName, dynamodb: { Keys, NewImage } = {} } of Records) {
      const key = Keys?.[PARTITION_KEY]?.S ?? '';
      const mayHoldQuota = NewImage === undefined || Object.keys(NewImage).some(quotaIdOf);
      if (eventName !== 'REMOVE' && key.startsWith(keySpace) && mayHoldQuota) changed.add(key);
    }
    const target = publishedKeySpace(this.options.keyPrefix, this.options.region);
    await mapConcurrently(changed, (key) => this.publish(key, target + key.slice(keySpace.length)));
  }

  /** The version is read before the counts. So of two racing publishers, older counts can never land last. */
  private async publish(from: string, to: string): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      const published = (await this.global.get(to)) ?? {};
      const current = (await this.regional.get(from)) ?? {};
      if (quotaIdsIn([current]).length === 0) return;
      const version = Number(published[VERSION]?.N ?? 0);
      const put = new PutItemCommand({
        TableName: this.options.globalTableName,
        Item: {
          ...stillOwed(published, current),
          ...countsIn(current),
          [PARTITION_KEY]: { S: to },
          [VERSION]: numeric(version + 1),
        },
        ConditionExpression: `attribute_not_exists(${VERSION}) OR ${VERSION} = :read`,
        ExpressionAttributeValues: { ':read': numeric(version) },
      });
      try {
        await this.options.client.send(put);
        return;
      } catch (error) {
        if ((error as Error).name !== 'ConditionalCheckFailedException' || attempt === MAX_ATTEMPTS) throw error;
      }
    }
  }
}

/** Buckets, windows and blocks stay in their Region. */
function countsIn(item: Attributes): Attributes {
  const isCount = (name: string, id = quotaIdOf(name)): boolean => id !== undefined && name !== blockAttribute(id);
  return Object.fromEntries(Object.entries(item).filter(([name]) => name === TTL_ATTRIBUTE || isCount(name)));
}

/**
 * Closed periods that have moved to the archive. Items replicate in no order, so without these a bill could be read
 * between a total's leaving one item and its arriving in the other.
 */
function stillOwed(published: Attributes, current: Attributes): Attributes {
  const before = new Item(published);
  const owed = before.counterIds().map((id): Attributes => {
    const rows = decodeRows(id, published);
    const attributesOf = (keys: readonly number[]): Attributes =>
      Object.assign({}, ...keys.map((key) => encodeRow(id, key, rows.get(key) ?? {})));
    if (!(id in current)) return { ...before.attributesOf(id), ...attributesOf([...rows.keys()]) };
    const held = keysIn(id, current);
    // A sweep leaves the newest two. After a conversion, a row that is gone may be there under another key.
    const swept = keysIn(id, published).filter((key) => key < (held[1] ?? 0) && !held.includes(key));
    const isConverted = published[`${id}c`]?.N !== current[`${id}c`]?.N;
    return isConverted ? {} : attributesOf(swept.slice(0, Math.max(0, PERIODS_KEPT - held.length)));
  });
  return Object.assign({}, ...owed);
}

/** Newest first. */
function keysIn(id: string, item: Attributes): number[] {
  return [...decodeRows(id, item)].flatMap(([key, { used }]) => (used === undefined ? [] : key)).sort((a, b) => b - a);
}
