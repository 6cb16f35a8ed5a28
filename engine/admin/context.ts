import { POLICY_DEFAULTS } from '../../core/policy';
import { quote } from '../../core/validate';
import type { Watch } from '../limiter/decider';
import { AdminTable } from '../stores/dynamodb/admin-table';
import { gatewayStore } from '../stores/gateway-store';
import type { ReadOptions, Store } from '../stores/store';
import { thresholdWatch } from '../thresholds';
import { checkId, checkName } from './checks';
import { type Journal, localActor } from './journal';
import { Plans } from './plans';
import { Rules } from './rules';
import type { TenantAdminOptions } from './types';

/** What every part of `TenantAdmin` works with. */
export interface AdminContext {
  readonly table: AdminTable;
  readonly store: Store;
  /** False if the counters are in another store, which was not passed. */
  readonly hasCounters: boolean;
  /** The kind of store that holds the counters, if that keeps no billing anchors or credits. */
  readonly storeWithoutBilling?: string;
  /** Sends the events of quota thresholds. */
  readonly watch?: Watch;
  readonly plans: Plans;
  readonly rules: Rules;
  /** The table that holds this Region's counters, if they are in DynamoDB. */
  readonly counterTable: AdminTable;
  readonly isRegional: boolean;
  /** Whether no route checks the table's keys. */
  readonly ignoresKeys: boolean;
  readonly actor: () => Promise<string>;
  /** Set while a method that changes something runs. */
  readonly journal?: Journal;
  readonly keyPrefix: string;
  readonly clock: () => number;
}

const STORE_TIMEOUT_MS = 30_000;

export function adminContext(options: TenantAdminOptions): AdminContext {
  const { client, tableName, regional, counterStore, clock = Date.now, actor = localActor } = options;
  if (!client) throw new TypeError(`"client" is ${quote(client)}. Pass new DynamoDBClient({}).`);
  if (typeof actor !== 'function') checkId('"actor"', actor);
  const keyPrefix = checkName('"keyPrefix"', options.keyPrefix ?? POLICY_DEFAULTS.keyPrefix);
  const store = options.store ?? gatewayStore(client, { tableName, keyPrefix, regional }, { clock });
  const percents = options.thresholds ? options.thresholds.split(',').map(Number) : undefined;
  return {
    table: new AdminTable(client, tableName),
    store,
    hasCounters: Boolean(options.store || regional || counterStore === undefined),
    storeWithoutBilling: counterStore ?? (store.keepsBilling ? undefined : 'own'),
    watch: thresholdWatch({
      percents,
      client,
      tableName: regional?.tableName ?? tableName,
      recordTableName: tableName,
      keyPrefix,
    }),
    plans: new Plans(options),
    rules: new Rules(options.policy),
    counterTable: new AdminTable(client, regional?.tableName ?? tableName),
    isRegional: regional !== undefined,
    ignoresKeys: options.ignoresKeys === 'yes',
    actor: async () => (typeof actor === 'string' ? actor : actor()),
    keyPrefix,
    clock: () => Math.floor(clock()),
  };
}

export function storeCall(): ReadOptions {
  return { consistent: true, signal: AbortSignal.timeout(STORE_TIMEOUT_MS) };
}
