import { ArnFormat, CfnResource, RemovalPolicy, Stack, Stage, Token, TokenComparison } from 'aws-cdk-lib';
import { AttributeType, BillingMode, type ITable, Table } from 'aws-cdk-lib/aws-dynamodb';
import { PolicyStatement } from 'aws-cdk-lib/aws-iam';
import type { Construct, IConstruct } from 'constructs';
import { KEY_SPACES, PARTITION_KEY, TTL_ATTRIBUTE } from '../../core/policy/table-keys';
import type { TemplateReader } from '../inventory/template-reader';
import { listOf, warn } from '../report';

interface TableProperties {
  readonly KeySchema?: readonly { readonly AttributeName: string }[];
  readonly AttributeDefinitions?: readonly { readonly AttributeName: string; readonly AttributeType: string }[];
  readonly TimeToLiveSpecification?: { readonly AttributeName?: string; readonly Enabled?: boolean };
}

/** Retains a resource, unless the deployment that created it fails. */
export const RETAIN_ONCE_DEPLOYED = RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE;

/** The user's table, or a new one. */
export function tableOf(scope: Construct, props: { table?: ITable; removalPolicy?: RemovalPolicy }): ITable {
  const { table, removalPolicy = RETAIN_ONCE_DEPLOYED } = props;
  if (table && props.removalPolicy) {
    throw new Error('"removalPolicy" applies only to a table that the limiter creates. Set it on your own table.');
  }
  if (table) return table;
  // The id is part of the logical id. Changing it would replace the table, and lose every tenant and key.
  return new Table(scope, 'Table', {
    partitionKey: { name: PARTITION_KEY, type: AttributeType.STRING },
    billingMode: BillingMode.PAY_PER_REQUEST,
    timeToLiveAttribute: TTL_ATTRIBUTE,
    pointInTimeRecoverySpecification: { pointInTimeRecoveryEnabled: true },
    removalPolicy,
  });
}

/** Checks a user's table, as far as the app shows it. */
export function checkTable(scope: Construct, table: ITable, reader: TemplateReader): void {
  const stack = Stack.of(scope);
  const arn = stack.splitArn(table.tableArn, ArnFormat.SLASH_RESOURCE_NAME);
  for (const part of ['account', 'region'] as const) {
    const place = [arn[part] ?? '', table.env[part]].find(
      (value) => Token.compareStrings(value, stack[part]) === TokenComparison.DIFFERENT,
    );
    if (place) throw new Error(`The table is in the ${part} ${place}. Use one in the limiter's own ${part}.`);
  }
  const resource = table.node.defaultChild;
  if (!CfnResource.isCfnResource(resource)) return;
  const {
    KeySchema = [],
    AttributeDefinitions,
    TimeToLiveSpecification,
  } = reader.properties<TableProperties>(resource);
  const keys = KeySchema.map(({ AttributeName: name }) => {
    const type = AttributeDefinitions?.find(({ AttributeName }) => AttributeName === name)?.AttributeType;
    return `${name} (${type})`;
  });
  if (keys.join() !== `${PARTITION_KEY} (S)`) {
    throw new Error(
      `The table ${table.node.path} is keyed by ${listOf(keys)}. Use one with the string partition key "${PARTITION_KEY}" and no sort key.`,
    );
  }
  if (TimeToLiveSpecification?.AttributeName !== TTL_ATTRIBUTE || !TimeToLiveSpecification.Enabled) {
    warn(
      scope,
      'tableWithoutTtl',
      `Idle counters will stay in ${table.node.path} for ever. Set its "timeToLiveAttribute" to "${TTL_ATTRIBUTE}".`,
    );
  }
}

type LimiterOnTable = IConstruct & {
  readonly keyPrefix: string;
  readonly table: ITable;
  readonly recordTable?: ITable;
};

/** The app's other constructs of some kind that are deployed to the same place. */
export function neighboursOf<T extends IConstruct>(own: IConstruct, is: (other: IConstruct) => other is T): T[] {
  const isBeside = (other: IConstruct): boolean =>
    other !== own && Stage.of(other) === Stage.of(own) && Stack.of(other).environment === Stack.of(own).environment;
  return own.node.root.node.findAll().filter(is).filter(isBeside);
}

/** The other limiters of some kind with the same table and key prefix. */
export function limitersBeside<T extends LimiterOnTable>(
  own: LimiterOnTable,
  reader: TemplateReader,
  is: (other: IConstruct) => other is T,
): T[] {
  const tablesOf = ({ table, recordTable = table }: LimiterOnTable): string[] =>
    [table, recordTable].map(({ tableName }) => reader.text(tableName));
  return neighboursOf(own, is).filter(
    (other) => other.keyPrefix === own.keyPrefix && tablesOf(other).some((name) => tablesOf(own).includes(name)),
  );
}

interface TableContents {
  readonly counters: boolean;
  readonly records: boolean;
}

export function onItems(table: ITable, actions: string[], keySpaces: readonly string[]): PolicyStatement {
  return new PolicyStatement({
    actions,
    resources: [table.tableArn],
    conditions: { 'ForAllValues:StringLike': { 'dynamodb:LeadingKeys': keySpaces.map((space) => `${space}*`) } },
  });
}

/** What any use of a table with a key of its own needs. */
export function decryptAccess({ encryptionKey }: ITable): PolicyStatement[] {
  if (!encryptionKey) return [];
  const conditions = { StringLike: { 'kms:ViaService': 'dynamodb.*' } };
  return [new PolicyStatement({ actions: ['kms:Decrypt'], resources: [encryptionKey.keyArn], conditions })];
}

/** Lets the authorizer read its records and write its counters, but never make itself a key or change a plan. */
export function authorizerTableAccess(
  table: ITable,
  keyPrefix: string,
  holds: TableContents = { counters: true, records: true },
): PolicyStatement[] {
  if (!holds.counters && !holds.records) return [];
  const counters = holds.counters ? [KEY_SPACES.gatewayCounter(keyPrefix)] : [];
  const records = holds.records ? [KEY_SPACES.tenant(keyPrefix), KEY_SPACES.apiKey(keyPrefix)] : [];
  const writes = holds.counters ? [onItems(table, ['dynamodb:UpdateItem'], counters)] : [];
  return [onItems(table, ['dynamodb:GetItem'], [...counters, ...records]), ...writes, ...decryptAccess(table)];
}
