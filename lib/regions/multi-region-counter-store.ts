import { type Duration, Stack, Token } from 'aws-cdk-lib';
import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import type { Function as LambdaFunction } from 'aws-cdk-lib/aws-lambda';
import { Construct } from 'constructs';
import { keepsLedger } from '../../core/algorithms';
import {
  checkRegions,
  DEFAULT_SYNC_INTERVAL_MS,
  MAX_SYNC_INTERVAL_MS,
  publishedKeySpace,
  type RegionsPolicy,
} from '../../core/policy/regions';
import { wholeNumber } from '../../core/validate';
import { onItems } from '../authorizer/table';
import { requireResolved } from '../report';
import { CounterStore, type StoreBinding, type StoreContext } from '../stores/counter-store';
import { createPublisher } from './publisher-function';
import { checkTables, localReplica } from './tables';

/** The Regions that share quotas, and the table through which they do. */
export interface MultiRegionCounterStoreProps {
  /**
   * A global table with a replica in each Region, the string key `pk`, and TTL on `ttl`. It holds the tenants, the keys
   * and each Region's totals. Give it a `tableName`, or import it by its name.
   */
  readonly globalTable: ITable;

  /** Every Region that serves the API, this one included. Give each the same list. */
  readonly regions: string[];

  /**
   * How often a Region publishes its totals, and an instance reads the others'. Whole seconds, up to five minutes.
   * A longer one makes fewer replicated writes, and lets a quota be overshot by more.
   *
   * @default Duration.seconds(5)
   */
  readonly syncInterval?: Duration;
}

/**
 * Shares a limiter's quotas, tenants and keys among Regions. Every other limit counts in each Region by itself.
 *
 * It takes up to 10 Regions. A `table` of your own must have a stream and no replicas. A decision waits at most a fifth
 * of `storeTimeout` for each subject's totals, and then goes by those that it last saw. A subject with at most one
 * request in each `syncInterval` costs a replicated write for each request, so lengthen that if most are so quiet.
 */
export class MultiRegionCounterStore extends CounterStore {
  private readonly syncIntervalMs: number;
  private publisher?: LambdaFunction;

  constructor(private readonly props: MultiRegionCounterStoreProps) {
    super();
    if (!props.globalTable) throw new Error('"globalTable" is not set. Pass a TableV2 with a replica in each Region.');
    const seconds = (props.syncInterval?.toMilliseconds() ?? DEFAULT_SYNC_INTERVAL_MS) / 1000;
    this.syncIntervalMs = wholeNumber('"syncInterval", in seconds,', seconds, 1, MAX_SYNC_INTERVAL_MS / 1000) * 1000;
  }

  /** The function that publishes this Region's totals. Its metric `IteratorAge` tells how far behind they are. */
  public get publisherFunction(): LambdaFunction {
    if (this.publisher) return this.publisher;
    throw new Error('There is no publisher yet. First pass this store to a RateLimiter as its "counterStore".');
  }

  /** @internal */
  public _bind({ limiter, limits, table, settings: { keyPrefix } }: StoreContext): StoreBinding {
    if (this.publisher) throw new Error('This MultiRegionCounterStore already has a limiter. Create one for each.');
    const { globalTable, regions } = this.props;
    const { region, stackName } = Stack.of(limiter);
    if (Token.isUnresolved(region)) {
      throw new Error(
        `Stack ${stackName} has no fixed Region, and each Region counts under its name. Set "env.region".`,
      );
    }
    checkRegions(requireResolved('"regions"', regions), region);

    const scope = new Construct(limiter, 'Regions');
    const replica = localReplica(scope, globalTable, regions);
    const { syncIntervalMs } = this;
    this.publisher = createPublisher(scope, { table, replica, keyPrefix, syncIntervalMs });
    const others = regions.filter((other) => other !== region).map((other) => publishedKeySpace(keyPrefix, other));
    const access = others.length > 0 ? [onItems(replica, ['dynamodb:GetItem'], others)] : [];

    scope.node.addValidation({
      validate: () => [
        ...checkTables(table, globalTable),
        ...(limits().some(keepsLedger)
          ? []
          : ['Regions share only quotas, and this limiter has none. Add a Limit.quota(), or remove "counterStore".']),
      ],
    });
    const globalTableName = replica.tableName;
    const policy: RegionsPolicy = { kind: 'regions', globalTableName, region, regions: [...regions], syncIntervalMs };
    const regional = { tableName: table.tableName, region, regions };
    return { entry: 'regions', policy, countsInTable: true, recordTable: replica, regional, access };
  }
}
