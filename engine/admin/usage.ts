import type { Limit } from '../../core/algorithms';
import { POLICY_DEFAULTS, type Subject } from '../../core/policy';
import { counterKey, REQUESTS_OWNER, type Subjects } from '../../core/policy/charges';
import type { TenantRecord } from '../../core/policy/tenant-record';
import { quote } from '../../core/validate';
import { addressGroup } from '../address';
import type { Attributes } from '../stores/dynamodb/update';
import { NotFoundError } from '../tenants/errors';
import { decodeTenant } from '../tenants/records';
import { checkId, checkNetwork } from './checks';
import { type AdminContext, storeCall } from './context';
import { keyOfTenant } from './keys';
import {
  counterOf,
  countersAt,
  isNamed,
  isStored,
  limitsFor,
  limitUsage,
  type Meter,
  metersOf,
  readCounters,
} from './meters';
import type { PlanInForce } from './plans';
import { ruleId } from './rules';
import { tenantKey } from './tenants';
import type { AddressUsageOptions, Usage, UsageOptions } from './types';

/** One subject, and the owner of the limits that are asked for. */
interface Whose {
  readonly by: Subject;
  readonly subjects: Subjects;
  /** The id of a rule. Absent: the limiter's limits and the plan's. */
  readonly rule?: string;
}

type UsageReading = Omit<Usage, 'limits'> & { readonly meters: readonly Meter[] };

export async function readUsage(context: AdminContext, options: UsageOptions | AddressUsageOptions): Promise<Usage> {
  return usageIn(await read(context, options), context.clock());
}

/** What a caller may know of each of its subjects' limits: the enforced ones of its plan. It need not have a record. */
export async function readOwnUsage(
  context: AdminContext,
  { tenantId, claimedPlan }: Pick<UsageOptions, 'tenantId' | 'claimedPlan'>,
  subjects: readonly Pick<UsageOptions, 'userId' | 'keyId'>[],
): Promise<Usage[]> {
  const tenant = decodeTenant((await context.table.get(tenantKey(context, tenantId))) ?? {});
  const plan = context.plans.of(tenant, claimedPlan);
  const readings = subjects.map(async (ids) => {
    const meters = await readMeters(context, await whoseIn(context, { tenantId, ...ids }), plan, tenant, true);
    return {
      tenantId,
      plan: plan?.name ?? tenant.plan,
      limits: meters.map((meter) => limitUsage(meter, context.clock())),
    };
  });
  return Promise.all(readings);
}

export async function resetUsage(context: AdminContext, options: UsageOptions | AddressUsageOptions): Promise<Usage> {
  const reading = await read(context, options);
  const now = context.clock();
  const due = reading.meters.filter(
    (meter) => isStored(meter) || meter.snapshot.blockedUntil(meter.counter.id) !== undefined,
  );
  const used = due.map((meter): [string, number] => [
    `use of ${meter.counter.name} by ${meter.address.key}`,
    limitUsage(meter, now).used,
  ]);
  const after = Object.fromEntries(used.map(([what]) => [what, 'reset']));
  await context.journal?.note(reading.tenantId || undefined, Object.fromEntries(used), after);
  for (const { address, snapshot, counter } of due) {
    // A store lifts a block only under a limit that has one, and a stored counter does not say whether its limit does.
    const counters = [{ ...counter, limit: { blockMs: 1, ...counter.limit } }];
    const change = { operation: 'reset', counters, cost: 0, now, chargedAt: now } as const;
    await context.store.update(address, change, { ...storeCall(), known: snapshot });
  }
  return usageIn(reading, now);
}

/** One subject's counters. For a caller, only the enforced ones of its plan. */
export async function readMeters(
  context: AdminContext,
  { by, subjects, rule }: Whose,
  plan: PlanInForce | undefined,
  tenant: TenantRecord | undefined,
  isCaller = false,
): Promise<Meter[]> {
  const known = limitsFor(context, plan, tenant, subjects.keyId).limits.filter(({ limit }) => limit.by === by);
  const hasSlots = known.some(({ owner }) => owner === REQUESTS_OWNER);
  const meters: Meter[] = [];
  for (const owner of rule ? [rule] : [undefined, ...(hasSlots ? [REQUESTS_OWNER] : [])]) {
    for (const shadow of isCaller ? [false] : [false, true]) {
      const address = { key: counterKey(by, subjects, owner) as string, shadow };
      const counters = countersAt(
        address,
        known.filter((own) => own.owner === owner),
      );
      if (isCaller && counters.length === 0) continue;
      const credits = by === 'tenant' && !owner ? tenant?.credits : undefined;
      const all = metersOf(address, await readCounters(context, address, counters), counters, credits);
      meters.push(...all.filter(({ isStray }) => !(isCaller && isStray)));
    }
  }
  return meters;
}

/** The name under which an address is counted. */
export function addressIn({ rules }: AdminContext, text: string): string {
  const { ipv6PrefixLength } = rules.policy ?? POLICY_DEFAULTS;
  const [address, bits] = checkNetwork('The address', text);
  if (bits >= (address.kind() === 'ipv4' ? 32 : ipv6PrefixLength)) return addressGroup(address, ipv6PrefixLength);
  throw new RangeError(`${quote(text)} is a range, and each address has its own counters. Name one address.`);
}

export function requireKnown(tenantId: string, item: Attributes | undefined, meters: readonly Meter[]): void {
  if (item !== undefined || meters.some(isStored)) return;
  throw new NotFoundError(`Tenant ${quote(tenantId)} has no record and no such counters. Check the id.`);
}

async function read(
  context: AdminContext,
  options: Partial<UsageOptions & AddressUsageOptions>,
): Promise<UsageReading> {
  const { tenantId = '', rule, limitName } = options;
  const whose = await whoseIn(context, options);
  const item = whose.by === 'ip' ? {} : await context.table.get(tenantKey(context, options.tenantId as string));
  const tenant = decodeTenant(item ?? {});
  const plan = context.plans.of(tenant, options.claimedPlan);
  const all = await readMeters(context, whose, plan, tenant);
  requireKnown(tenantId, item, all);
  const meters = all.filter((meter) => isNamed(meter, limitName));
  if (meters.length === 0 && (limitName ?? rule) !== undefined) {
    const who = whose.by === 'ip' ? `Address ${options.address}` : `Tenant ${quote(tenantId)}`;
    const [ofRule] = rule === undefined ? context.rules.limits.filter(({ name }) => name === limitName) : [];
    const hint = ofRule
      ? ` It is a limit by ${ofRule.limit.by} of the rule ${quote(context.rules.patternOf(ofRule.owner))}, so name that rule.`
      : '';
    throw new NotFoundError(`${who} has no counter by ${whose.by} for ${quote(limitName ?? rule)}.${hint}`);
  }
  const problem = tenant.problem ?? limitsFor(context, plan, tenant, whose.subjects.keyId).problem;
  return { tenantId, plan: tenantId ? (plan?.name ?? tenant.plan) : undefined, problem, meters };
}

/** Gives a quota its counter, so that a change of period before the first request finds the calendar of a top-up. */
export async function openQuota(context: AdminContext, tenantId: string, name: string, limit: Limit): Promise<void> {
  const address = { key: counterKey('tenant', { tenantId }) as string, shadow: limit.shadow ?? false };
  const [counter, now] = [counterOf(name, limit), context.clock()];
  const known = await context.store.read(address, storeCall());
  if (known.state(counter.id) !== undefined) return;
  const change = { operation: 'charge', counters: [counter], cost: 0, now, chargedAt: now } as const;
  await context.store.update(address, change, { ...storeCall(), known });
}

async function whoseIn(context: AdminContext, options: Partial<UsageOptions & AddressUsageOptions>): Promise<Whose> {
  const { tenantId, userId, address } = options;
  const rule = options.rule === undefined ? undefined : ruleId(options.rule);
  if (address !== undefined) {
    if ((tenantId ?? userId ?? options.keyId) !== undefined)
      throw new RangeError('Name an address or a tenant, not both.');
    const group = addressIn(context, address);
    return { by: 'ip', subjects: { address: () => group }, rule };
  }
  if (userId !== undefined && options.keyId !== undefined) throw new RangeError('Name a user or a key, not both.');
  if (userId !== undefined) checkId('The user id', userId);
  const keyId = options.keyId === undefined ? undefined : await keyOfTenant(context, tenantId as string, options.keyId);
  const by = keyId !== undefined ? 'key' : userId !== undefined ? 'user' : 'tenant';
  return { by, subjects: { tenantId, userId, keyId }, rule };
}

function usageIn({ meters, ...rest }: UsageReading, now: number): Usage {
  return { ...rest, limits: meters.map((meter) => limitUsage(meter, now)) };
}
