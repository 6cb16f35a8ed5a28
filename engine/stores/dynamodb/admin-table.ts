import { setTimeout as sleep } from 'node:timers/promises';
import {
  type AttributeValue,
  type DynamoDBClient,
  GetItemCommand,
  paginateScan,
  UpdateItemCommand,
} from '@aws-sdk/client-dynamodb';
import { PARTITION_KEY } from '../../../core/policy/table-keys';
import { ConflictError } from '../../tenants/errors';
import { ownClient } from './own-client';
import { keyOf } from './table';
import { type Attributes, Update } from './update';

export interface ScanOptions {
  /** Called as the work goes on, with the count of items scanned or counters read so far. */
  readonly onProgress?: (done: number) => void;
}

/** `undefined` removes an attribute. */
export type Edits = Readonly<Record<string, AttributeValue | undefined>>;

const MAX_ATTEMPTS = 25;
const PAUSE_MS = 20;

export function text(value: string | undefined): AttributeValue | undefined {
  return value === undefined ? undefined : { S: value };
}

export function timestamp(ms: number | undefined): AttributeValue | undefined {
  return ms === undefined ? undefined : { S: new Date(ms).toISOString() };
}

/** The item as the edits would leave it. */
export function edited(item: Attributes | undefined, edits: Edits): Attributes {
  return Object.fromEntries(
    Object.entries({ ...item, ...edits }).flatMap(([name, value]) => (value ? [[name, value]] : [])),
  );
}

/** The table as an admin uses it. Unlike a request, it has time, so the client's own retries apply. */
export class AdminTable {
  private readonly client: DynamoDBClient;

  constructor(
    client: DynamoDBClient,
    private readonly tableName: string,
  ) {
    this.client = ownClient(client);
  }

  async get(key: string): Promise<Attributes | undefined> {
    return (await this.client.send(new GetItemCommand({ ...this.locate(key), ConsistentRead: true }))).Item;
  }

  /** Returns the item as written, or nothing if the condition failed. */
  async write(key: string, update: Update): Promise<Attributes | undefined> {
    try {
      const command = new UpdateItemCommand({ ...this.locate(key), ...update.expressions(), ReturnValues: 'ALL_NEW' });
      return (await this.client.send(command)).Attributes ?? {};
    } catch (error) {
      if ((error as Error).name === 'ConditionalCheckFailedException') return undefined;
      throw error;
    }
  }

  /**
   * Reads an item and writes the edits, unless someone changed those attributes in between; then it starts again.
   * Attributes that it is not told about stay, so an older version keeps what a newer one added.
   */
  async edit(key: string, editsOf: (item: Attributes | undefined) => Edits | Promise<Edits>): Promise<Attributes> {
    for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
      const item = await this.get(key);
      const update = new Update();
      for (const [attribute, value] of Object.entries(await editsOf(item))) {
        const name = update.name(attribute);
        update.requireAsSeen(attribute, item?.[attribute]);
        if (value === undefined) update.remove(name);
        else update.set(name, update.value(value));
      }
      const written = update.isEmpty ? (item ?? {}) : await this.write(key, update);
      if (written !== undefined) return written;
      await sleep(Math.random() * attempt * PAUSE_MS);
    }
    throw new ConflictError('Others kept changing this record. Try again.');
  }

  /** Every item whose key has one of the beginnings, a page at a time. */
  async *scan(beginnings: readonly string[], { onProgress }: ScanOptions): AsyncGenerator<Attributes> {
    const pages = paginateScan(
      { client: this.client },
      {
        TableName: this.tableName,
        ConsistentRead: true,
        FilterExpression: beginnings.map((_, i) => `begins_with(${PARTITION_KEY}, :${i})`).join(' OR '),
        ExpressionAttributeValues: Object.fromEntries(beginnings.map((S, i) => [`:${i}`, { S }])),
      },
    );
    let scanned = 0;
    for await (const { Items = [], ScannedCount = 0 } of pages) {
      scanned += ScannedCount;
      onProgress?.(scanned);
      yield* Items;
    }
  }

  private locate(key: string): { TableName: string; Key: Attributes } {
    return { TableName: this.tableName, Key: keyOf(key) };
  }
}
