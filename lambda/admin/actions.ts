import * as v from 'valibot';
import { SUBJECTS } from '../../core/policy';
import type { LimitNumbers } from '../../core/policy/tenant-record';
import type { TenantAdmin } from '../../engine/admin/admin';
import type { KeyReference, UsageOptions } from '../../engine/admin/types';

type Action = (admin: TenantAdmin, fields: object) => Promise<unknown>;

const text = v.string('Use a string.');
const number = v.number('Use a number.');
const flag = v.optional(v.boolean('Use true or false.'));
const INSTANT = 'Use ISO 8601 with an offset, such as "2027-04-01T00:00:00Z".';
const instant = v.pipe(
  v.string(INSTANT),
  v.isoTimestamp(INSTANT),
  v.transform((iso) => new Date(iso)),
);
const [optionalText, optionalNumber] = [v.optional(text), v.optional(number)];

const tenant = { tenantId: text };
const change = { ...tenant, create: flag };
const adjustment = { ...change, limitName: text, claimedPlan: optionalText };
const numbers = {
  capacity: optionalNumber,
  refill: optionalNumber,
  limit: optionalNumber,
  overage: optionalNumber,
  rate: optionalNumber,
  queue: optionalNumber,
} satisfies Record<keyof LimitNumbers, unknown>;
const units = v.optional(v.record(text, number, 'Use amounts by unit, such as {"tokens": 340}.'));
const key = { keyId: optionalText, key: optionalText };
const target = { ...tenant, limitName: text, keyId: optionalText, rule: optionalText };
const override = { ...adjustment, ...target, ...numbers };
const meter = {
  ...{ tenantId: optionalText, userId: optionalText, keyId: optionalText, address: optionalText },
  ...{ rule: optionalText, limitName: optionalText, claimedPlan: optionalText },
};
const control = { until: v.optional(instant), note: optionalText };
const shadow = { all: flag, rule: optionalText, limitName: optionalText };
const IMPORTED = 'Use a list of {"tenantId", "plan", "disabled", "keys": [{"key", "userId", "enabled"}]}.';
const importedKey = v.strictObject({ key: text, userId: optionalText, enabled: flag }, IMPORTED);
const importedTenant = v.strictObject(
  { ...tenant, plan: optionalText, disabled: flag, keys: v.optional(v.array(importedKey, IMPORTED)) },
  IMPORTED,
);

const ACTIONS: Readonly<Record<keyof TenantAdmin, Action>> = {
  createTenant: action({ ...tenant, plan: optionalText, disabled: flag }, (admin, own) => admin.createTenant(own)),
  getTenant: action(tenant, (admin, { tenantId }) => admin.getTenant(tenantId)),
  listTenants: action({}, async (admin) => {
    const tenants = [];
    for await (const found of admin.listTenants()) tenants.push(found);
    return tenants;
  }),
  setPlan: action({ ...change, plan: text, keepOverrides: flag }, (admin, own) => admin.setPlan(own)),
  disableTenant: action(change, (admin, own) => admin.disableTenant(own)),
  enableTenant: action(change, (admin, own) => admin.enableTenant(own)),
  setOverride: action({ ...override, until: v.optional(instant) }, (admin, own) => admin.setOverride(own)),
  clearOverride: action(target, (admin, own) => admin.clearOverride(own)),
  boost: action({ ...override, until: instant }, (admin, own) => admin.boost(own)),
  endBoost: action(target, (admin, own) => admin.endBoost(own)),
  topUp: action({ ...adjustment, amount: number, id: optionalText }, (admin, own) => admin.topUp(own)),
  grantCredits: action({ ...adjustment, amount: number, id: text }, (admin, own) => admin.grantCredits(own)),
  setBillingAnchor: action({ ...change, anchor: instant }, (admin, own) => admin.setBillingAnchor(own)),
  issueKey: action(
    {
      ...tenant,
      plan: optionalText,
      userId: optionalText,
      key: optionalText,
      expiresAt: v.optional(instant),
      ahead: flag,
    },
    (admin, own) => admin.issueKey(own),
  ),
  getKey: action(key, (admin, own) => admin.getKey(referenceIn(own))),
  listKeys: action(tenant, (admin, { tenantId }) => admin.listKeys(tenantId)),
  rotateKey: action({ ...key, graceMs: optionalNumber }, (admin, own) =>
    admin.rotateKey({ ...referenceIn(own), graceMs: own.graceMs }),
  ),
  revokeKey: action(key, (admin, own) => admin.revokeKey(referenceIn(own))),
  getUsage: action(meter, (admin, own) => admin.getUsage(own as UsageOptions)),
  explainUsage: action({ ...meter, key: optionalText, route: optionalText }, (admin, own) => admin.explainUsage(own)),
  topUsage: action(
    {
      limitName: optionalText,
      by: v.optional(v.picklist(SUBJECTS, `Use one of ${SUBJECTS.join(', ')}.`)),
      page: optionalNumber,
      pageSize: optionalNumber,
    },
    (admin, own) => admin.topUsage(own),
  ),
  recordUsage: action(
    {
      ...change,
      id: text,
      units,
      cost: optionalNumber,
      userId: optionalText,
      keyId: optionalText,
      claimedPlan: optionalText,
    },
    (admin, own) => admin.recordUsage(own),
  ),
  resetUsage: action(meter, (admin, own) => admin.resetUsage(own as UsageOptions)),
  exportUsage: action({ period: text }, (admin, own) => admin.exportUsage(own)),
  importTenants: action({ tenants: v.array(importedTenant, IMPORTED), dryRun: flag, ahead: flag }, (admin, own) =>
    admin.importTenants(own),
  ),
  blockAddress: action({ range: text, ...control }, (admin, own) => admin.blockAddress(own)),
  exemptAddress: action({ range: text, ...control }, (admin, own) => admin.exemptAddress(own)),
  clearAddress: action({ range: text }, (admin, own) => admin.clearAddress(own)),
  startShadow: action({ ...shadow, ...control }, (admin, own) => admin.startShadow(own)),
  endShadow: action(shadow, (admin, own) => admin.endShadow(own)),
  listControls: action({}, (admin) => admin.listControls()),
  listChanges: action({ tenantId: optionalText, since: v.optional(instant), count: optionalNumber }, (admin, own) =>
    admin.listChanges(own),
  ),
};

/** Calls the method of `TenantAdmin` that the event names. Lambda logs errors, so these quote no value: one may be a key. */
export async function perform(adminFor: (actor?: string) => TenantAdmin, event: unknown): Promise<unknown> {
  const {
    action: name,
    actor,
    ...fields
  } = (typeof event === 'object' ? (event ?? {}) : {}) as Record<string, unknown>;
  if (typeof name !== 'string' || !Object.hasOwn(ACTIONS, name)) {
    throw new RangeError(`The event names no known "action". Use one of ${Object.keys(ACTIONS).join(', ')}.`);
  }
  if (typeof (actor ?? '') !== 'string') throw new RangeError('"actor" is not valid. Use a string.');
  const admin = adminFor((actor ?? undefined) as string | undefined);
  // Other languages send null for what is not set.
  const given = Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null));
  return (await ACTIONS[name as keyof TenantAdmin](admin, given)) ?? null;
}

function action<Fields extends v.ObjectEntries>(
  fields: Fields,
  run: (admin: TenantAdmin, options: v.InferOutput<v.StrictObjectSchema<Fields, undefined>>) => Promise<unknown>,
): Action {
  return async (admin, given) => {
    const parsed = v.safeParse(v.strictObject(fields), given);
    if (parsed.success) return run(admin, parsed.output);
    const [issue] = parsed.issues;
    const field = String(issue.path?.[0].key);
    if (!Object.hasOwn(fields, field)) {
      throw new RangeError(
        `This action has no field "${field}". It takes ${Object.keys(fields).join(', ') || 'none'}.`,
      );
    }
    throw new RangeError(
      field in given ? `"${field}" is not valid. ${issue.message}` : `"${field}" is missing. Add it.`,
    );
  };
}

function referenceIn({ key: given, keyId }: { key?: string; keyId?: string }): KeyReference {
  if (given !== undefined && keyId === undefined) return { key: given };
  if (keyId !== undefined && given === undefined) return { keyId };
  throw new RangeError('Say which key, with either "keyId" or "key".');
}
