import type { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import type { Policy } from '../../core/policy';
import { type CreateChecked, createIdentities } from '../identities';
import type { Limiter } from '../limiter/limiter';
import type { ReportUsage } from '../limiter/usage-incident';
import type { Report } from '../metrics/reporter';
import { DynamoDbStore } from '../stores/dynamodb/dynamodb-store';
import type { Store } from '../stores/store';
import { limiterId } from './admission';
import { ApiReader } from './api-reader';
import { assemble } from './assemble';
import { Enforcer } from './enforcer';

interface StoreSetting {
  readonly policy: Policy;
  readonly client: DynamoDBClient;
  /** The limiter's own table. */
  readonly tableName: string;
  readonly clock: () => number;
}

export type StoreFactory = (setting: StoreSetting) => Store;

export interface InstanceOptions extends StoreSetting {
  readonly report: Report;
  readonly reportUsage: ReportUsage;
  /** @default - counters in the limiter's table */
  readonly createStore?: StoreFactory;
}

interface ApiInstance {
  /** Names the limiter in an admission. */
  readonly id: string;
  readonly reader: ApiReader;
  readonly enforcer: Enforcer;
  readonly limiter: Limiter;
}

/** What one Lambda instance of the authorizer or of a proxy decides with. */
export function createApiInstance(options: InstanceOptions, createChecked: CreateChecked): ApiInstance {
  const { policy, client, tableName, report, clock, createStore } = options;
  const { keyPrefix } = policy;
  const { limiter, directory } = assemble(policy, {
    store: createStore?.(options) ?? new DynamoDbStore({ client, tableName, gatewayKeyPrefix: keyPrefix }),
    client,
    tableName,
    sharesTable: createStore === undefined,
    report: options.reportUsage,
    clock,
  });
  return {
    id: limiterId(tableName, keyPrefix),
    reader: new ApiReader(policy, createIdentities(policy.identities, directory, createChecked)),
    enforcer: new Enforcer({ policy, limiter, directory, clock, report }),
    limiter,
  };
}
