import { grantCredits, setBillingAnchor } from './billing';
import { checked } from './checks';
import { type AdminContext, adminContext } from './context';
import { clearAddress, controlOf, endShadow, readControls, setAddress, startShadow } from './controls';
import { explainUsage } from './explain-usage';
import { exportUsage } from './export-usage';
import { listChanges } from './history';
import { importTenants } from './import';
import { journaled } from './journal';
import { getKey, issueKey, listKeys, revokeKey, rotateKey } from './keys';
import type * as OnCall from './on-call-types';
import { clearOverride, setOverride } from './overrides';
import { recordUsage } from './record-usage';
import { createTenant, getTenant, listTenants, setDisabled, setPlan } from './tenants';
import { topUp } from './top-ups';
import { topUsage } from './top-usage';
import type * as Types from './types';
import { readUsage, resetUsage } from './usage';

/**
 * Manages a limiter's tenants, keys and usage. A change reaches every instance within the limiter's `recordCacheTtl`.
 * Methods reject with `RangeError` for a bad value, `NotFoundError`, `ConflictError`, or the SDK's own error.
 */
export class TenantAdmin {
  private readonly context: AdminContext;

  constructor(options: Types.TenantAdminOptions) {
    this.context = adminContext(options);
  }

  async createTenant(options: Types.CreateTenantOptions): Promise<Types.Tenant> {
    return this.change('createTenant', options, createTenant);
  }

  async getTenant(tenantId: string): Promise<Types.Tenant | undefined> {
    return getTenant(this.context, tenantId);
  }

  /** Every tenant that has a record, in no order. It scans the table, a page at a time. */
  listTenants(options: Types.ScanOptions = {}): AsyncIterable<Types.Tenant> {
    return listTenants(this.context, options);
  }

  /** Usage and top-ups carry over to the new plan's limits of the same names. */
  async setPlan(options: Types.SetPlanOptions): Promise<Types.Tenant> {
    return this.change('setPlan', options, setPlan);
  }

  /** Every request of the tenant gets 401. Its keys and usage stay. */
  async disableTenant(options: Types.TenantChange): Promise<Types.Tenant> {
    return this.change('disableTenant', options, (context) => setDisabled(context, options, true));
  }

  async enableTenant(options: Types.TenantChange): Promise<Types.Tenant> {
    return this.change('enableTenant', options, (context) => setDisabled(context, options, false));
  }

  /**
   * Gives one limit other numbers, for the tenant or for one of its keys. It replaces an earlier override, unless it
   * ends first.
   *
   * Limits by address or service cannot be overridden, and no override can be 0. A cap on a limit that is by key
   * already can only lower it.
   */
  async setOverride(options: Types.OverrideOptions): Promise<Types.Tenant> {
    return this.change('setOverride', options, setOverride);
  }

  /** Gives one limit other numbers until some time. They lie over any override, which holds again afterwards. */
  async boost(options: Types.BoostOptions): Promise<Types.Tenant> {
    return this.change('boost', { ...options, boost: true }, setOverride);
  }

  async endBoost(options: Types.ClearOverrideOptions): Promise<Types.Tenant> {
    return this.change('endBoost', options, (context) => clearOverride(context, options, true));
  }

  /** Returns to the numbers in the stack: it ends the override and any boost. */
  async clearOverride(options: Types.ClearOverrideOptions): Promise<Types.Tenant> {
    return this.change('clearOverride', options, clearOverride);
  }

  /** Raises a quota for its current period. What was used stays as it is. */
  async topUp(options: Types.TopUpOptions): Promise<Types.Tenant> {
    return this.change('topUp', options, topUp);
  }

  /** Adds credits that never expire to a quota, once for each `id`. They are spent after the period's allowance. */
  async grantCredits(options: Types.GrantCreditsOptions): Promise<Types.Tenant> {
    return this.change('grantCredits', options, grantCredits);
  }

  /** Sets the moment from which the tenant's billing periods are counted, for quotas with `QuotaAnchor.TENANT`. */
  async setBillingAnchor(options: Types.BillingAnchorOptions): Promise<Types.Tenant> {
    return this.change('setBillingAnchor', options, setBillingAnchor);
  }

  /** Creates the tenant too, if it is new. */
  async issueKey(options: Types.IssueKeyOptions): Promise<Types.IssuedKey> {
    return this.change('issueKey', options, issueKey);
  }

  async getKey(reference: Types.KeyReference): Promise<Types.KeyInfo | undefined> {
    return getKey(this.context, reference);
  }

  /** The keys that are not revoked, oldest first. */
  async listKeys(tenantId: string): Promise<Types.KeyInfo[]> {
    return listKeys(this.context, tenantId);
  }

  /** Issues a key with the same tenant, user, expiry and overrides, and ends the old one after a grace time. */
  async rotateKey(options: Types.RotateKeyOptions): Promise<Types.RotatedKey> {
    return this.change('rotateKey', options, rotateKey);
  }

  /** For good: the same key cannot be stored again. */
  async revokeKey(reference: Types.KeyReference): Promise<Types.KeyInfo> {
    return journaled(this.context, 'revokeKey', (context) => revokeKey(context, reference));
  }

  /** What is used and what is left. It spends nothing. */
  async getUsage(options: Types.UsageOptions | Types.AddressUsageOptions): Promise<Types.Usage> {
    return readUsage(this.withCounters(), checked('getUsage', options));
  }

  /**
   * Every limit that a caller's requests meet, where its numbers come from, and what refuses until when. It spends
   * nothing.
   *
   * It looks at up to 200 of a tenant's keys.
   */
  async explainUsage(options: OnCall.ExplainUsageOptions): Promise<OnCall.UsageExplanation> {
    return explainUsage(this.withCounters(), checked('explainUsage', options));
  }

  /**
   * The heaviest consumers, and those nearest to a limit. Each page scans the counters.
   *
   * Paging ends at rank 10,000.
   */
  async topUsage(options: OnCall.TopUsageOptions = {}): Promise<OnCall.TopUsage> {
    return topUsage(this.withCounters(), checked('topUsage', options));
  }

  /** Charges work that ended outside a request, whether it fits or not, at most once for each `id` in 35 days. */
  async recordUsage(options: Types.RecordUsageOptions): Promise<Types.RecordedUsage> {
    return recordUsage(this.withCounters(), checked('recordUsage', options));
  }

  /** Makes limits whole and lifts their blocks, and returns the usage from before. Exports keep what was used. */
  async resetUsage(options: Types.UsageOptions | Types.AddressUsageOptions): Promise<Types.Usage> {
    return this.change('resetUsage', options, resetUsage, this.withCounters());
  }

  /** The rows of quotas, for billing. They stay for 400 days. It scans the table, and the store if there is one. */
  async exportUsage(options: Types.ExportOptions): Promise<Types.UsageRow[]> {
    return exportUsage(this.withCounters(), checked('exportUsage', options));
  }

  /** Creates and updates many tenants and keys. It checks all before it writes any, and a repeat writes only what is missing. */
  async importTenants(options: Types.ImportOptions): Promise<Types.ImportResult> {
    return importTenants(this.context, checked('importTenants', options));
  }

  /** Every limited request from an address or a range gets 429, and is not charged. */
  async blockAddress(options: OnCall.AddressControlOptions): Promise<OnCall.Control> {
    return this.change('blockAddress', options, (context) => setAddress(context, 'block', options));
  }

  /** Requests from an address or a range meet no limit but their tenant's quotas. They are still authenticated. */
  async exemptAddress(options: OnCall.AddressControlOptions): Promise<OnCall.Control> {
    return this.change('exemptAddress', options, (context) => setAddress(context, 'exempt', options));
  }

  /** Ends the block or the exemption of just this range, and returns it. */
  async clearAddress(options: Pick<OnCall.AddressControlOptions, 'range'>): Promise<OnCall.Control> {
    return this.change('clearAddress', options, clearAddress);
  }

  /** Has limits count and report, but refuse nothing. Requests are still authenticated. */
  async startShadow(options: OnCall.ShadowOptions): Promise<OnCall.Control> {
    return this.change('startShadow', options, startShadow);
  }

  /** Ends the shadow that was started with the same scope, and returns it. */
  async endShadow(options: OnCall.ShadowScope): Promise<OnCall.Control> {
    return this.change('endShadow', options, endShadow);
  }

  /** The blocks, exemptions and shadows in force, oldest first. */
  async listControls(): Promise<OnCall.Control[]> {
    return (await readControls(this.context)).map((control) => controlOf(this.context, control));
  }

  /** Who changed what in the last 400 days, newest first. */
  async listChanges(options: OnCall.HistoryOptions = {}): Promise<OnCall.AdminChange[]> {
    return listChanges(this.context, checked('listChanges', options));
  }

  private change<Options extends object, Result>(
    method: Parameters<typeof checked>[0],
    options: Options,
    work: (context: AdminContext, options: Options) => Promise<Result>,
    context = this.context,
  ): Promise<Result> {
    checked(method, options);
    return journaled(context, method, async (own) => work(own, options));
  }

  /** Reading the table instead would report, and bill, no usage at all. */
  private withCounters(): AdminContext {
    if (this.context.hasCounters) return this.context;
    throw new Error(
      `The limiter's counters are in its ${this.context.storeWithoutBilling} store, not in this table. Pass that as "store" (see docs/redis.md).`,
    );
  }
}
