import { Duration, Stack } from 'aws-cdk-lib';
import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import { PolicyStatement, Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import {
  Architecture,
  Code,
  FilterCriteria,
  FilterRule,
  Function as LambdaFunction,
  LoggingFormat,
  StartingPosition,
  SystemLogLevel,
} from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';
import { PUBLISHER_VARIABLE, publishedKeySpace } from '../../core/policy/regions';
import { KEY_SPACES, PARTITION_KEY } from '../../core/policy/table-keys';
import { decryptAccess, onItems } from '../authorizer/table';
import { withBundleDirectory } from '../bundle-directory';
import { acknowledge } from '../cdk-versions';
import { createLogGroup } from '../functions/enforcer-function';
import { acknowledgePinnedRuntime, NODE_RUNTIME } from '../node-runtime';
import { streamArnOf } from './tables';

interface PublisherSetting {
  readonly table: ITable;
  readonly replica: ITable;
  readonly keyPrefix: string;
  readonly syncIntervalMs: number;
}

/** The function that follows the regional table's stream. Its role can write this Region's totals, and nothing else. */
export function createPublisher(scope: Construct, setting: PublisherSetting): LambdaFunction {
  const { table, replica, keyPrefix, syncIntervalMs } = setting;
  const { region } = Stack.of(scope);
  const counters = KEY_SPACES.gatewayCounter(keyPrefix);
  const eventSourceArn = streamArnOf(table, scope.node.scope as Construct);

  const logGroup = createLogGroup(scope);
  const role = new Role(scope, 'Role', { assumedBy: new ServicePrincipal('lambda.amazonaws.com') });
  logGroup.grantWrite(role);
  const statements = [
    onItems(table, ['dynamodb:GetItem'], [counters]),
    onItems(replica, ['dynamodb:GetItem', 'dynamodb:PutItem'], [publishedKeySpace(keyPrefix, region)]),
    new PolicyStatement({
      actions: ['dynamodb:DescribeStream', 'dynamodb:GetRecords', 'dynamodb:GetShardIterator'],
      resources: [eventSourceArn],
    }),
    new PolicyStatement({ actions: ['dynamodb:ListStreams'], resources: ['*'] }),
    ...[table, replica].flatMap(decryptAccess),
  ];
  for (const statement of statements) role.addToPrincipalPolicy(statement);
  acknowledge(role, {
    id: 'AwsSolutions-IAM5[Resource::*]',
    reason: 'Lambda needs dynamodb:ListStreams, which cannot be held to one stream.',
  });

  const options = { tableName: table.tableName, globalTableName: replica.tableName, keyPrefix, region };
  const publisher = withBundleDirectory(
    scope,
    'regions-publisher.js',
    {},
    (directory) =>
      new LambdaFunction(scope, 'Publisher', {
        description: "Publishes this Region's quota usage to the others (cdk-rate-limiter)",
        runtime: NODE_RUNTIME,
        architecture: Architecture.ARM_64,
        handler: 'index.handler',
        code: Code.fromAsset(directory),
        memorySize: 512,
        // Enough for a full batch in which every record is another subject's.
        timeout: Duration.minutes(5),
        environment: { [PUBLISHER_VARIABLE]: JSON.stringify(options) },
        role,
        logGroup,
        loggingFormat: LoggingFormat.JSON,
        systemLogLevelV2: SystemLogLevel.WARN,
      }),
  );
  // By default a failed batch is tried again for as long as the stream keeps it.
  publisher.addEventSourceMapping('Changes', {
    eventSourceArn,
    startingPosition: StartingPosition.TRIM_HORIZON,
    batchSize: 10_000,
    maxBatchingWindow: Duration.millis(syncIntervalMs),
    filters: [
      FilterCriteria.filter({ dynamodb: { Keys: { [PARTITION_KEY]: { S: FilterRule.beginsWith(counters) } } } }),
    ],
  });
  acknowledgePinnedRuntime(publisher);
  return publisher;
}
