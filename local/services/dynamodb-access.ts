import type { Resource } from '../assembly/stack';
import { NotModelledError } from '../errors';
import type { Access } from '../iam/policy';
import type { StringMap } from '../values';
import type { TableProperties } from './dynamodb-engine';

type AttributeValue = { readonly S?: string; readonly N?: string; readonly B?: string };
type Item = Readonly<Record<string, AttributeValue>>;

/** The parts of DynamoDB's request bodies that decide which permissions a call needs. */
interface DynamoDbInput {
  readonly TableName?: string;
  readonly IndexName?: string;
  readonly Key?: Item;
  readonly Item?: Item;
  readonly KeyConditionExpression?: string;
  readonly KeyConditions?: Readonly<Record<string, { AttributeValueList?: AttributeValue[] }>>;
  readonly ExpressionAttributeNames?: StringMap;
  readonly ExpressionAttributeValues?: Item;
  readonly RequestItems?: Readonly<Record<string, { Keys: Item[] } | Record<string, DynamoDbInput>[]>>;
  readonly TransactItems?: readonly Readonly<Record<string, DynamoDbInput>>[];
}

interface Tables {
  readonly declared: readonly Resource<TableProperties>[];
  /** The caller's own account and Region, where a bare table name is looked up. */
  readonly arnPrefix: string;
}

/** Lists every permission that one DynamoDB call needs. */
export function dynamoDbAccesses(operation: string, input: DynamoDbInput, tables: Tables): Access[] {
  if (/Execute/.test(operation)) throw new NotModelledError('PartiQL statements');
  if (input.TransactItems) {
    const steps = input.TransactItems.flatMap((step) => Object.entries(step));
    return steps.map(([kind, step]) => access(`${kind}Item`, step, tables));
  }
  if (!input.RequestItems) return [access(operation, input, tables)];
  return Object.entries(input.RequestItems).flatMap(([TableName, batch]) => {
    const steps = Array.isArray(batch)
      ? batch.flatMap(Object.values<DynamoDbInput>)
      : batch.Keys.map((Key) => ({ Key }));
    return steps.map((step) => access(operation, { ...step, TableName }, tables));
  });
}

function access(operation: string, input: DynamoDbInput, { declared, arnPrefix }: Tables): Access {
  const { TableName = '*', IndexName } = input;
  const tableArn = TableName.startsWith('arn:') ? TableName : `${arnPrefix}${TableName}`;
  const table = declared.find(({ ref }) => tableArn.endsWith(`:table/${ref}`))?.properties;
  const keyed = table?.GlobalSecondaryIndexes?.find((index) => index.IndexName === IndexName) ?? table;
  const keyName = keyed?.KeySchema.find(({ KeyType }) => KeyType === 'HASH')?.AttributeName ?? '';
  const value = (input.Key ?? input.Item)?.[keyName] ?? queriedValue(input, keyName);
  const leadingKey = value?.S ?? value?.N ?? value?.B;
  return {
    action: `dynamodb:${operation}`,
    resource: IndexName ? `${tableArn}/index/${IndexName}` : tableArn,
    keys: { 'dynamodb:leadingkeys': leadingKey === undefined ? [] : [leadingKey] },
  };
}

function queriedValue(input: DynamoDbInput, keyName: string): AttributeValue | undefined {
  for (const [, left = '', right = ''] of input.KeyConditionExpression?.matchAll(/([#:]?\w+)\s*=\s*([#:]?\w+)/g) ??
    []) {
    const [name, placeholder] = left.startsWith(':') ? [right, left] : [left, right];
    if ((input.ExpressionAttributeNames?.[name] ?? name) === keyName)
      return input.ExpressionAttributeValues?.[placeholder];
  }
  return input.KeyConditions?.[keyName]?.AttributeValueList?.[0];
}
