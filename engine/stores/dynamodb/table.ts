import type {
  DynamoDBClient,
  GetItemCommandOutput,
  UpdateItemCommandInput,
  UpdateItemCommandOutput,
} from '@aws-sdk/client-dynamodb';
import { PARTITION_KEY } from '../../../core/policy/table-keys';
import { storeErrorOf } from '../../aws-errors';
import { poolSizeOf } from '../../idle-connections';
import { KeyBusyError, type ReadOptions } from '../store';
import { ownClient } from './own-client';
import { MAX_LINGERING, sendOnce } from './send-once';
import type { Attributes, Update } from './update';

interface WriteResult {
  readonly written: boolean;
  /** The item after the write, or the one that failed its condition. Absent if the engine sent none. */
  readonly item?: Attributes;
}

interface ServiceError extends Error {
  readonly Item?: Attributes;
  readonly ThrottlingReasons?: readonly { readonly reason?: string }[];
  readonly throttlingReasons?: readonly { readonly reason?: string }[];
}

/** The two calls that a decision makes, each tried exactly once. */
export class Table {
  private readonly client: DynamoDBClient;

  constructor(
    client: DynamoDBClient,
    private readonly tableName: string,
  ) {
    this.client = ownClient(client);
  }

  connections(): number {
    return Math.max(1, poolSizeOf(this.client) - MAX_LINGERING);
  }

  async get(key: string, { consistent, signal }: ReadOptions): Promise<Attributes | undefined> {
    const input = { TableName: this.tableName, Key: keyOf(key), ConsistentRead: consistent };
    const output = await sendOnce<GetItemCommandOutput>(this.client, 'GetItem', input, signal).catch(
      (error: ServiceError) => this.rethrow(error),
    );
    return output.Item;
  }

  async write(key: string, update: Update, signal: AbortSignal): Promise<WriteResult> {
    const input: UpdateItemCommandInput = {
      TableName: this.tableName,
      Key: keyOf(key),
      ReturnValues: 'ALL_NEW',
      ReturnValuesOnConditionCheckFailure: 'ALL_OLD',
      ...update.expressions(),
    };
    try {
      const output = await sendOnce<UpdateItemCommandOutput>(this.client, 'UpdateItem', input, signal);
      return { written: true, item: output.Attributes };
    } catch (error) {
      const failure = error as ServiceError;
      return failure.name === 'ConditionalCheckFailedException'
        ? { written: false, item: failure.Item }
        : this.rethrow(failure);
    }
  }

  private rethrow(cause: ServiceError): never {
    const reasons = cause.ThrottlingReasons ?? cause.throttlingReasons ?? [];
    if (reasons.some(({ reason }) => reason?.includes('KeyRange'))) {
      throw new KeyBusyError('DynamoDB is throttling this key.', { cause });
    }
    if (cause.name === 'ResourceNotFoundException' || /key.*(schema|required)|required keys/i.test(cause.message)) {
      cause.message += ` (table "${this.tableName}" must exist, with the string "${PARTITION_KEY}" as its only key)`;
    }
    throw storeErrorOf(cause);
  }
}

export function keyOf(key: string): Attributes {
  return { [PARTITION_KEY]: { S: key } };
}
