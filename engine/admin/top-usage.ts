import { LRUCache } from 'lru-cache';
import type { Snapshot } from '../../core/algorithms/transition';
import { SUBJECTS } from '../../core/policy';
import { parseCounterKey, REQUESTS_OWNER } from '../../core/policy/charges';
import { KEY_SPACES, PARTITION_KEY } from '../../core/policy/table-keys';
import type { TenantRecord } from '../../core/policy/tenant-record';
import { oneOf, wholeNumber } from '../../core/validate';
import { Item } from '../stores/dynamodb/item';
import { ADDRESS_ID } from '../stores/store';
import { decodeTenant, recordKeys } from '../tenants/records';
import { mapConcurrently } from './concurrently';
import type { AdminContext } from './context';
import { tenantOfKey } from './keys';
import { likelyPlan } from './likely-plan';
import {
  countersAt,
  isNamed,
  isStored,
  limitsFor,
  limitUsage,
  metersOf,
  readCounters,
  requireLimitName,
} from './meters';
import type { Consumer, TopUsage, TopUsageOptions } from './on-call-types';
import type { PlanInForce } from './plans';
import { Ranking } from './ranking';
import type { LimitUsage } from './types';

const [DEFAULT_PAGE_SIZE, MAX_RANK] = [20, 10_000];
const BATCH = 200;
const MAX_RECORDS = 10_000;

type Tenancy = { readonly tenant: TenantRecord; readonly plan?: PlanInForce };
type Stored = readonly [place: string, snapshot: Snapshot];

/** Scans the counters, and keeps only as many subjects as the page needs. */
export async function topUsage(context: AdminContext, options: TopUsageOptions): Promise<TopUsage> {
  const pageSize = wholeNumber('"pageSize"', options.pageSize ?? DEFAULT_PAGE_SIZE, 1, MAX_RANK);
  const page = wholeNumber('"page"', options.page ?? 1, 1, Math.floor(MAX_RANK / pageSize));
  if (options.by !== undefined) oneOf('"by"', options.by, SUBJECTS);
  if (options.limitName !== undefined) requireLimitName(context, options.limitName);
  const byUse = (a: Consumer, b: Consumer): number => b.used - a.used || byName(a, b);
  const byShare = (a: Consumer, b: Consumer): number => (b.percent ?? -1) - (a.percent ?? -1) || byUse(a, b);
  const [heaviest, nearest] = [new Ranking(page * pageSize, byUse), new Ranking(page * pageSize, byShare)];
  const tenancies = new LRUCache<string, Promise<Tenancy>>({
    max: MAX_RECORDS,
    memoMethod: async (tenantId) => {
      const tenant = decodeTenant((await context.table.get(recordKeys.tenant(context.keyPrefix, tenantId))) ?? {});
      return { tenant, plan: (await likelyPlan(context, tenantId, tenant)).plan };
    },
  });

  let subjects = 0;
  const batch: Stored[] = [];
  const rank = async (): Promise<void> => {
    const found = await mapConcurrently(batch.splice(0), (stored) =>
      consumersAt(context, stored, options, (id) => tenancies.memo(id)),
    );
    for (const own of found.filter(({ length }) => length > 0)) {
      subjects++;
      const [most, closest] = [own.toSorted(byUse)[0], own.toSorted(byShare)[0]] as [Consumer, Consumer];
      if (most.by !== 'service' || options.by) heaviest.add(most);
      if (closest.percent !== undefined) nearest.add(closest);
    }
  };
  for await (const stored of storedCounters(context, options)) if (batch.push(stored) === BATCH) await rank();
  await rank();
  const from = (page - 1) * pageSize;
  const hasMore = subjects > page * pageSize && (page + 1) * pageSize <= MAX_RANK;
  return {
    heaviest: heaviest.all().slice(from),
    nearest: nearest.all().slice(from),
    subjects,
    nextPage: hasMore ? page + 1 : undefined,
  };
}

async function* storedCounters(
  { store, counterTable, keyPrefix }: AdminContext,
  options: TopUsageOptions,
): AsyncGenerator<Stored> {
  let done = 0;
  for await (const stored of store.subjects?.() ?? []) {
    options.onProgress?.(++done);
    yield stored;
  }
  if (store.subjects) return;
  const space = KEY_SPACES.gatewayCounter(keyPrefix);
  for await (const item of counterTable.scan([`${space}live`, `${space}shadow`], options)) {
    yield [item[PARTITION_KEY]?.S?.slice(space.length) ?? '', new Item(item)];
  }
}

/** The limits of which one subject has used anything. */
async function consumersAt(
  context: AdminContext,
  [place, scanned]: Stored,
  { by, limitName }: TopUsageOptions,
  tenancyOf: (tenantId: string) => Promise<Tenancy>,
): Promise<Consumer[]> {
  const [, mode, form, key = ''] = ADDRESS_ID.exec(place) ?? [];
  // A subject too long for a key is stored as a digest.
  const counted = form === '~' ? ({ by: 'tenant', tenantId: `~${key}` } as const) : parseCounterKey(key);
  if (counted === undefined || (by ?? counted.by) !== counted.by) return [];
  const { rule, ...subject } = { rule: undefined, keyId: undefined, ...counted };
  const tenantId = subject.keyId === undefined ? subject.tenantId : await tenantOfKey(context, subject.keyId);
  const none = decodeTenant({});
  const { tenant, plan } =
    form === '~'
      ? { tenant: none }
      : tenantId
        ? await tenancyOf(tenantId)
        : { tenant: none, plan: context.plans.of(none, undefined) };
  const known = limitsFor(context, plan, tenant, subject.keyId).limits;
  const address = { key, shadow: mode === 'shadow' };
  const counters = countersAt(
    address,
    known.filter(({ owner, limit }) => owner === rule && limit.by === subject.by),
  );
  // Only a read adds what other Regions have counted.
  const snapshot = context.isRegional && form === '#' ? await readCounters(context, address, counters) : scanned;
  const labels = {
    ...subject,
    tenantId,
    plan: tenantId ? (plan?.name ?? tenant.plan) : undefined,
    rule: rule === undefined || rule === REQUESTS_OWNER ? undefined : context.rules.patternOf(rule),
  };
  return metersOf(address, snapshot, counters)
    .filter((meter) => isStored(meter) && isNamed(meter, limitName))
    .map((meter) => limitUsage(meter, context.clock()))
    .filter(({ used, blockedUntil }) => used > 0 || blockedUntil)
    .map((usage) => ({ ...labels, ...usage, percent: percentOf(usage) }));
}

function percentOf({
  used,
  limit,
  remaining = 0,
  credits = 0,
  overage = 0,
  overageLimit = 0,
  blockedUntil,
}: LimitUsage): number | undefined {
  if (blockedUntil) return 100;
  const left = remaining + Math.max(0, credits) + Math.max(0, overageLimit - overage);
  return limit === undefined ? undefined : Math.floor((1000 * used) / (used + left)) / 10;
}

function byName(a: Consumer, b: Consumer): number {
  const nameOf = (own: Consumer): string =>
    [own.tenantId, own.userId, own.keyId, own.address, own.rule, own.limitName].join();
  return nameOf(a) < nameOf(b) ? -1 : 1;
}
