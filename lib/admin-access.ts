import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import { Grant, type IGrantable, type PolicyStatement } from 'aws-cdk-lib/aws-iam';
import { KEY_SPACES } from '../core/policy/table-keys';
import { authorizerTableAccess, onItems } from './authorizer/table';

interface AdminTarget {
  readonly table: ITable;
  /** Holds the tenants and keys. @default table */
  readonly recordTable?: ITable;
  readonly keyPrefix: string;
}

/** What `TenantAdmin` needs: the authorizer's own access, writes to this limiter's records, and a scan. */
export function grantAdmin(grantee: IGrantable, { table, recordTable = table, keyPrefix }: AdminTarget): Grant {
  const records = [KEY_SPACES.tenant(keyPrefix), KEY_SPACES.apiKey(keyPrefix)];
  const tables = [...new Set([table, recordTable])];
  const statements = [
    ...tables.flatMap((own) =>
      authorizerTableAccess(own, keyPrefix, { counters: own === table, records: own === recordTable }),
    ),
    // The totals that other Regions publish.
    ...(recordTable === table
      ? []
      : [onItems(recordTable, ['dynamodb:GetItem'], [KEY_SPACES.gatewayCounter(keyPrefix)])]),
    onItems(recordTable, ['dynamodb:UpdateItem'], records),
    // For lists and exports. IAM cannot hold a scan to some keys.
    { actions: ['dynamodb:Scan'], resources: tables.map(({ tableArn }) => tableArn), conditions: {} },
  ];
  return grantAll(grantee, statements);
}

export function grantAll(
  grantee: IGrantable,
  statements: readonly Pick<PolicyStatement, 'actions' | 'resources' | 'conditions'>[],
): Grant {
  return statements
    .map(({ actions, resources: resourceArns, conditions }) =>
      Grant.addToPrincipal({ grantee, actions, resourceArns, conditions }),
    )
    .reduce((all, grant) => all.combine(grant));
}
