import type { Command } from 'commander';
import { LIMIT_NUMBERS, type LimitNumbers } from '../../core/policy/tenant-record';
import type { ClearOverrideOptions, Override, OverrideOptions, Tenant } from '../../engine/admin';
import { claimedPlanOption, createOption, runOnLimiter, type TenantFlags, tenantCommand } from '../admin-command';
import type { Session } from '../session';
import { parseInstant, parseLimitSize, parseNumber, parseWhole } from '../values';
import { overrideText, showChange } from './show';

interface TargetFlags extends TenantFlags {
  readonly limitName: string;
  readonly keyId?: string;
  readonly rule?: string;
}

type OverrideFlags = TargetFlags & LimitNumbers & { readonly until?: Date };

const UNTIL = 'when it ends: 2027-04-01, 2027-04-01T09:00Z or 7d';

export function addOverrideCommands(tenants: Command): void {
  runOnLimiter<OverrideFlags>(
    withNumbers(
      limitCommand(tenants, 'override', "give one of a tenant's limits other numbers, as for a contract"),
    ).option('--until <when>', UNTIL, parseInstant),
    (session, flags) => change(session, flags, () => session.admin.setOverride(overrideIn(flags))),
  );

  runOnLimiter<OverrideFlags & { until: Date }>(
    withNumbers(
      limitCommand(tenants, 'boost', 'give a limit other numbers for a while; any override holds again afterwards'),
    ).requiredOption('--until <when>', UNTIL, parseInstant),
    (session, flags) => change(session, flags, () => session.admin.boost({ ...overrideIn(flags), until: flags.until })),
  );

  runOnLimiter<TargetFlags>(
    limitCommand(tenants, 'end-boost', 'end a boost early, and keep the override below it'),
    async (session, flags) => showChange(session, await session.admin.endBoost(targetIn(flags))),
  );

  runOnLimiter<TargetFlags>(
    limitCommand(tenants, 'clear-override', 'return to the numbers in the stack, without override or boost'),
    async (session, flags) => showChange(session, await session.admin.clearOverride(targetIn(flags))),
  );
}

function limitCommand(tenants: Command, name: string, description: string): Command {
  return tenantCommand(tenants, name, description)
    .requiredOption('--limit-name <name>', "the limit's name")
    .option('--rule <pattern>', 'the rule that has the limit, if the name alone does not tell')
    .option('--key-id <id>', "this key's cap alone, within the tenant's limit");
}

function withNumbers(command: Command): Command {
  return command
    .option('--limit <n>', 'of a quota or a window', parseLimitSize)
    .option('--overage <n>', 'of a quota that has overage', parseWhole)
    .option('--capacity <n>', 'of a token bucket', parseWhole)
    .option('--refill <n>', 'of a token bucket, per its interval', parseNumber)
    .option('--rate <n>', 'of a leaky bucket, per its interval', parseNumber)
    .option('--queue <n>', 'of a leaky bucket', parseWhole)
    .addOption(claimedPlanOption())
    .addOption(createOption());
}

function targetIn({ tenant, limitName, keyId, rule }: TargetFlags): ClearOverrideOptions {
  return { tenantId: tenant, limitName, keyId, rule };
}

function overrideIn(flags: OverrideFlags): OverrideOptions {
  const { until, claimedPlan, create } = flags;
  const numbers: LimitNumbers = Object.fromEntries(LIMIT_NUMBERS.map((name) => [name, flags[name]]));
  return { ...targetIn(flags), ...numbers, until, claimedPlan, create };
}

/** Says what the change replaced, and what lies over or under it. */
async function change(
  session: Session,
  { tenant, limitName }: OverrideFlags,
  make: () => Promise<Tenant>,
): Promise<void> {
  const { admin, output } = session;
  const before = (await admin.getTenant(tenant))?.overrides ?? [];
  const after = await make();
  const lacksIn = (all: readonly Override[], own: Override): boolean =>
    own.limitName === limitName && !all.some((other) => overrideText(other) === overrideText(own));
  for (const replaced of before.filter((own) => lacksIn(after.overrides, own))) {
    output.note(
      `Replaced the ${replaced.boost ? 'boost' : 'override'} ${overrideText(replaced)}. Numbers not given again are ${replaced.boost ? 'those below it' : "the plan's"}.`,
    );
  }
  const made = after.overrides.find((own) => lacksIn(before, own));
  const other = after.overrides.find(
    (own) => own !== made && own.limitName === limitName && own.keyId === made?.keyId && own.rule === made?.rule,
  );
  if (made && other)
    output.note(
      `${made.boost ? 'When this ends, the override holds again' : 'A boost lies over this'}: ${overrideText(other)}.`,
    );
  showChange(session, after);
}
