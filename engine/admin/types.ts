import type { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import type { Limit } from '../../core/algorithms';
import type { Period } from '../../core/algorithms/calendar';
import type { Units } from '../../core/algorithms/units';
import type { Subject } from '../../core/policy';
import type { LimiterDescriptor } from '../../core/policy/table-keys';
import type { LimitNumbers } from '../../core/policy/tenant-record';
import type { ScanOptions } from '../stores/dynamodb/admin-table';
import type { Store } from '../stores/store';

export type { ScanOptions };

/**
 * Spread the parsed `limiter.descriptor` into these. With `tableName` alone, names of plans and limits go unchecked,
 * and usage shows only what the counters themselves hold.
 */
export interface TenantAdminOptions extends Partial<LimiterDescriptor> {
  readonly client: DynamoDBClient;
  readonly tableName: string;
  /** Where the counters are. @default - in the table */
  readonly store?: Store;
  /** Who the history says made a change. @default - the Lambda function, or the user and the host */
  readonly actor?: string | (() => string | Promise<string>);
  /** Milliseconds since the epoch. @default Date.now */
  readonly clock?: () => number;
}

export interface Tenant {
  readonly tenantId: string;
  /** Absent: the plan that the credential claims, else the default plan. */
  readonly plan?: string;
  readonly disabled: boolean;
  readonly createdAt?: Date;
  /** Absent: its quotas follow the calendar. */
  readonly billingAnchor?: Date;
  /** All that each quota was ever granted. `getUsage` tells what is left. */
  readonly credits: readonly { readonly limitName: string; readonly granted: number }[];
  /** Those in force. */
  readonly overrides: readonly Override[];
  /** At least those of the last 35 days. */
  readonly topUps: readonly TopUp[];
  /** What is wrong with the stored record. */
  readonly problem?: string;
}

export interface Override extends LimitNumbers {
  readonly limitName: string;
  /** Caps this key alone. The tenant's limit holds for it as well. @default - the whole tenant */
  readonly keyId?: string;
  /** The pattern of the rule that owns the limit. @default - none, or the one rule that has a limit of this name */
  readonly rule?: string;
  /** @default - no end */
  readonly until?: Date;
  /** Whether it lies over the limit's other override. @default - if it has an end, and another override outlasts it */
  readonly boost?: boolean;
}

export interface TopUp {
  readonly id: string;
  readonly limitName: string;
  readonly amount: number;
  readonly at: Date;
}

export interface CreateTenantOptions {
  readonly tenantId: string;
  /** @default - the plan that the credential claims, else the default plan */
  readonly plan?: string;
  /** @default false */
  readonly disabled?: boolean;
}

export interface TenantChange {
  readonly tenantId: string;
  /** Makes the record if there is none, as for a tenant known only from tokens. @default false */
  readonly create?: boolean;
}

export interface SetPlanOptions extends TenantChange {
  readonly plan: string;
  /** Overrides end with the plan that they were made for, or one could hold an upgraded tenant back. @default false */
  readonly keepOverrides?: boolean;
}

export interface ClaimedPlan {
  /** The plan that the tenant's tokens claim, for a tenant whose record names none. @default - the default plan */
  readonly claimedPlan?: string;
}

export interface OverrideOptions extends TenantChange, Override, ClaimedPlan {}

export interface BoostOptions extends Omit<OverrideOptions, 'boost'> {
  /** When the boost ends. */
  readonly until: Date;
}

export interface ClearOverrideOptions {
  readonly tenantId: string;
  readonly limitName: string;
  /** @default - the tenant's override */
  readonly keyId?: string;
  /** @default - none, or the one rule whose limit of this name is overridden */
  readonly rule?: string;
}

export interface TopUpOptions extends TenantChange, ClaimedPlan {
  /** A quota by tenant. */
  readonly limitName: string;
  readonly amount: number;
  /** Such as a payment's id. A repeat within 35 days adds nothing. @default - a random one */
  readonly id?: string;
}

export interface GrantCreditsOptions extends TenantChange, ClaimedPlan {
  /** A quota by tenant. */
  readonly limitName: string;
  readonly amount: number;
  /** Such as a payment's id. A repeat adds nothing, however late it comes. */
  readonly id: string;
}

export interface BillingAnchorOptions extends TenantChange {
  /** The start of any one of the tenant's periods, such as the moment of its sign-up. */
  readonly anchor: Date;
}

export interface RecordUsageOptions extends TenantChange, ClaimedPlan {
  /** Such as a job's id. A repeat within 35 days charges nothing. */
  readonly id: string;
  readonly units?: Units;
  /** For the limits that have no unit. @default - they are not charged */
  readonly cost?: number;
  /** Charges this user's limits too. */
  readonly userId?: string;
  /** Charges this key's limits too. */
  readonly keyId?: string;
}

export interface RecordedUsage {
  readonly tenantId: string;
  readonly id: string;
  /** False if an earlier call with this id has charged it. */
  readonly recorded: boolean;
}

export interface IssueKeyOptions {
  readonly tenantId: string;
  /** The plan of a new tenant. An existing tenant on another plan is an error. @default - the default plan */
  readonly plan?: string;
  /** @default - the key is its own user */
  readonly userId?: string;
  /** A key that a customer already holds. @default - a new one of 256 random bits */
  readonly key?: string;
  /** @default - never */
  readonly expiresAt?: Date;
  /** Stores it though no route checks the table's keys, ahead of a move to `Identity.apiKey()`. @default false */
  readonly ahead?: boolean;
}

export interface ImportedKey {
  readonly key: string;
  readonly userId?: string;
  /** A key that is not enabled is not stored, and is revoked if it was. @default true */
  readonly enabled?: boolean;
  /** Names it in an error. */
  readonly line?: number;
}

/** What is left out stays as it is. */
export interface ImportedTenant extends CreateTenantOptions {
  readonly keys?: readonly ImportedKey[];
  /** Names it in an error. */
  readonly line?: number;
}

export interface ImportOptions extends Pick<IssueKeyOptions, 'ahead'> {
  readonly tenants: readonly ImportedTenant[];
  /** Checks everything, and writes nothing. @default false */
  readonly dryRun?: boolean;
  /** Called with the count of tenants that have been checked, and then written. */
  readonly onProgress?: (step: 'checked' | 'written', done: number, all: number) => void;
}

export interface ImportResult {
  readonly dryRun: boolean;
  readonly created: number;
  readonly changed: number;
  readonly unchanged: number;
  /** Those that are new or changed. */
  readonly tenants: readonly { readonly tenantId: string; readonly changes: readonly string[] }[];
}

export interface IssuedKey {
  /** Shown this once. Only its SHA-256 is stored. */
  readonly key: string;
  readonly keyId: string;
  readonly tenantId: string;
  readonly plan?: string;
}

/** A key, by its id or by itself. */
export type KeyReference = { readonly keyId: string } | { readonly key: string };

export type RotateKeyOptions = KeyReference & {
  /** How long the old key still works. @default 86400000 */
  readonly graceMs?: number;
};

export interface RotatedKey extends IssuedKey {
  readonly replaced: KeyInfo;
}

export interface KeyInfo {
  readonly keyId: string;
  readonly tenantId: string;
  readonly userId?: string;
  readonly status: 'active' | 'expired' | 'revoked' | 'unreadable';
  readonly createdAt?: Date;
  readonly expiresAt?: Date;
  /** The id of the key that it was rotated to. */
  readonly replacedBy?: string;
}

export interface UsageOptions extends ClaimedPlan {
  readonly tenantId: string;
  /** This user's limits instead of the tenant's. */
  readonly userId?: string;
  /** This key's limits instead of the tenant's. */
  readonly keyId?: string;
  /** The limits of the rule with this pattern, instead of the plan's. */
  readonly rule?: string;
  /** @default - all limits */
  readonly limitName?: string;
}

/** The limits by address, in place of a tenant's. */
export interface AddressUsageOptions extends Pick<UsageOptions, 'rule' | 'limitName'> {
  readonly address: string;
}

export interface Usage {
  /** Empty for an address. */
  readonly tenantId: string;
  readonly plan?: string;
  readonly limits: readonly LimitUsage[];
  /** What is wrong with the tenant's record. */
  readonly problem?: string;
}

export interface LimitUsage {
  readonly limitName: string;
  readonly kind: Limit['kind'];
  readonly unit?: string;
  readonly shadow: boolean;
  /** A quota's includes `fromCredits` and `overage`. */
  readonly used: number;
  /** With any override and top-ups. Absent, like `remaining`, where neither the descriptor nor the counter has it. */
  readonly limit?: number;
  /** What is left of `limit`. Credits and overage come after it. */
  readonly remaining?: number;
  /** The part of `limit` that top-ups added. */
  readonly toppedUp?: number;
  /** What credits have paid for in this period. Absent, like `credits`, unless the quota is prepaid or has some. */
  readonly fromCredits?: number;
  /** The credits left. It is negative for a debt, which the next grant pays off. */
  readonly credits?: number;
  /** This period's overage. Absent, like `overageLimit`, where the quota allows none and has had none. */
  readonly overage?: number;
  readonly overageLimit?: number;
  /** When the limit is whole again. */
  readonly resetAt: Date;
  readonly blockedUntil?: Date;
}

export interface ExportOptions extends ScanOptions {
  /** `2027-03` or `2027-03-14`: the rows that began then, each by the calendar of its own time zone. */
  readonly period: string;
  /** Tenants without a record whose ids are over 256 characters, which rows would otherwise show as a digest. */
  readonly tenantIds?: readonly string[];
}

/** What one subject was charged in one period of one quota. */
export interface UsageRow {
  /** An id of over 256 characters shows as `~` and a digest, unless the tenant has a record. */
  readonly tenantId: string;
  /** The plan of the row's last charge. */
  readonly plan?: string;
  /** Whose counter it is. One request can count in quotas of several subjects. */
  readonly by: Subject;
  /** For a quota by user. */
  readonly userId?: string;
  /** For a quota by key. */
  readonly keyId?: string;
  /** The pattern of the rule that owns the quota. Such a quota counts requests. */
  readonly rule?: string;
  /** A name of over 12 characters shows as a digest once no plan has that quota. */
  readonly limitName: string;
  /** The unit that the limiter's quota of this name has today. */
  readonly unit?: string;
  /** The quota's own `shadow`, not the limiter's. A quota that was taken out of shadow mode has a row of each kind. */
  readonly shadow: boolean;
  /** The day on which the row began, in the quota's time zone. */
  readonly date: string;
  /** Absent, like `end`, where format version 1 did not keep it. */
  readonly period?: Period;
  /** The zone in which the period begins and ends. */
  readonly timeZone?: string;
  /** Later than the period's start, or `end` earlier than its end, where the period or the time zone changed. */
  readonly start: Date;
  /** The first moment after the row. */
  readonly end?: Date;
  /** Whether the row is final, as it is from an hour after its end. */
  readonly closed: boolean;
  /** What was admitted, less refunds. */
  readonly used: number;
  /** The part of `used` that credits paid for. */
  readonly fromCredits: number;
  /** The part of `used` that was admitted as overage. */
  readonly overage: number;
  /** Whether `used` may be too high, since it includes leased tokens that were never spent. */
  readonly upperBound: boolean;
  /** Whether `plan` is the one in the tenant's record today, because format version 1 wrote the row and kept none. */
  readonly planInferred: boolean;
}
