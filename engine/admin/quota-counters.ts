import { isLeased, keepsLedger } from '../../core/algorithms';
import type { Span } from '../../core/algorithms/calendar';
import { keysOf } from '../../core/algorithms/quota/ledger';
import { isQuotaId } from '../../core/algorithms/quota/state';
import { type WindowSpec, windowSpecOf } from '../../core/algorithms/window';
import { type Counted, counterKey, parseCounterKey } from '../../core/policy/charges';
import { capName } from '../../core/policy/key-caps';
import { KEY_SPACES, PARTITION_KEY } from '../../core/policy/table-keys';
import { ARCHIVE_KEY } from '../stores/dynamodb/archive';
import { Item } from '../stores/dynamodb/item';
import { decodeRows } from '../stores/dynamodb/quota-attributes';
import type { Attributes } from '../stores/dynamodb/update';
import { ADDRESS_ID, addressId, type LedgerId } from '../stores/store';
import { recordKeys } from '../tenants/records';
import type { AdminContext } from './context';
import { counterOf } from './meters';
import type { Plans } from './plans';
import { tenantOf } from './tenants';
import type { ExportOptions } from './types';

interface QuotaCounter extends LedgerId {
  readonly subject: Counted;
  readonly shadow: boolean;
}

interface KnownQuota {
  readonly id: string;
  readonly name: string;
  readonly spec: WindowSpec;
  readonly leased: boolean;
  readonly unit?: string;
}

export function knownQuotas(plans: Plans): KnownQuota[] {
  return plans
    .all()
    .flatMap((limits) => Object.entries(limits))
    .flatMap(([name, limit]) =>
      keepsLedger(limit)
        ? [name, capName(name)].map((own) => {
            return {
              id: counterOf(own, limit).id,
              name: own,
              spec: windowSpecOf(limit),
              leased: isLeased(limit),
              unit: limit.unit,
            };
          })
        : [],
    );
}

/** Scans for the quotas that may have rows within the span, and for the tenants' plans. */
export async function findQuotas(
  context: AdminContext,
  span: Span,
  options: ExportOptions,
): Promise<{ counters: QuotaCounter[]; plans: Map<string, string | undefined> }> {
  const { store, table, keyPrefix } = context;
  const [counterSpace, tenantSpace] = [KEY_SPACES.gatewayCounter(keyPrefix), recordKeys.tenants(keyPrefix)];
  const plans = new Map<string, string | undefined>(options.tenantIds?.map((id) => [id, undefined]));
  const found = new Map<string, LedgerId>();
  const add = (id: LedgerId): unknown => found.set(`${id.counterId} ${id.place}`, id);

  for await (const item of table.scan(store.ledgers ? [tenantSpace] : [counterSpace, tenantSpace], options)) {
    const key = item[PARTITION_KEY]?.S ?? '';
    if (key.startsWith(tenantSpace)) {
      const { tenantId, plan } = tenantOf(context, item);
      plans.set(tenantId, plan);
    } else {
      ledgersIn(key.slice(counterSpace.length), item, keysOf(span)).forEach(add);
    }
  }
  for await (const id of store.ledgers?.() ?? []) add(id);

  // An id too long for a key is stored as a digest, and only a record tells whose that is.
  const placeOf = (tenantId: string, shadow: boolean): string =>
    addressId({ key: counterKey('tenant', { tenantId }) as string, shadow });
  const owners = new Map([...plans.keys()].flatMap((id) => [false, true].map((shadow) => [placeOf(id, shadow), id])));
  const counters = [...found.values()].flatMap((id): QuotaCounter[] => {
    const [, mode, form, name = ''] = ADDRESS_ID.exec(id.place) ?? [];
    const subject: Counted | undefined =
      form === '~' ? { by: 'tenant', tenantId: owners.get(id.place) ?? `~${name}` } : parseCounterKey(name);
    return subject === undefined || subject.by === 'ip' || subject.by === 'service'
      ? []
      : [{ ...id, subject, shadow: mode === 'shadow' }];
  });
  return { counters, plans };
}

function ledgersIn(key: string, item: Attributes, keys: Span): LedgerId[] {
  const [, counterId, place = key] = ARCHIVE_KEY.exec(key) ?? [];
  if (counterId === undefined) {
    const ids = new Item(item).counterIds().filter(isQuotaId);
    return ids.map((id) => ({ place, counterId: id }));
  }
  const matters = [...decodeRows(counterId, item).keys()].some((own) => keys.start <= own && own < keys.end);
  return matters ? [{ place, counterId }] : [];
}
