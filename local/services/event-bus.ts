import { randomUUID } from 'node:crypto';
import type { CloudAssembly } from '../assembly/cloud-assembly';
import type { Resource } from '../assembly/stack';
import type { Conditions } from '../conditions';
import { messageOf, NotModelledError } from '../errors';
import type { LambdaFunctions } from '../functions/lambda-functions';
import type { Permissions } from '../iam/permissions';
import type { Log } from '../report';
import { isRecord } from '../values';

/** An event as EventBridge gives it to a target. */
export interface BusEvent {
  readonly version: '0';
  readonly id: string;
  readonly source: string;
  readonly 'detail-type': string;
  readonly account: string;
  readonly region: string;
  readonly time: string;
  readonly resources: readonly string[];
  readonly detail: Readonly<Record<string, unknown>>;
}

export interface EventEntry {
  readonly Source: string;
  readonly DetailType: string;
  readonly Detail: string;
  readonly EventBusName?: string;
}

interface RuleProperties {
  readonly EventBusName?: string;
  readonly EventPattern?: unknown;
  readonly State?: string;
  readonly Targets?: readonly Readonly<Record<string, unknown>>[];
}

interface BusParts {
  readonly functions: LambdaFunctions;
  readonly permissions: Permissions;
  readonly conditions: Conditions;
  readonly log: Log;
}

const MAX_EVENTS_KEPT = 10_000;

/** The default bus. It keeps what is sent, and invokes the functions that are targets of matching rules. */
export class EventBus {
  readonly events: BusEvent[] = [];
  private readonly rules: Resource<RuleProperties>[];

  constructor(
    assembly: CloudAssembly,
    private readonly parts: BusParts,
  ) {
    this.rules = assembly.ofType('AWS::Events::Rule');
  }

  /** `delivered` resolves once the targets have run. Their failures are logged. */
  put(
    { Source, DetailType, Detail, EventBusName }: EventEntry,
    place: Pick<BusEvent, 'account' | 'region'>,
  ): { id: string; delivered: Promise<unknown> } {
    if (!isDefault(EventBusName)) throw new NotModelledError('event buses other than the default');
    const event: BusEvent = {
      ...{ version: '0', id: randomUUID(), source: Source, 'detail-type': DetailType, resources: [] },
      ...{ account: place.account, region: place.region, detail: JSON.parse(Detail) },
      time: new Date(Date.now() + this.parts.conditions.clockOffsetMs).toISOString().replace(/\.\d+/, ''),
    };
    if (this.events.push(event) > MAX_EVENTS_KEPT) this.events.shift();
    const delivered = Promise.all(
      this.rules.map((rule) =>
        this.deliver(rule, event).catch((error) => this.parts.log(`${rule.logicalId}: ${messageOf(error)}`)),
      ),
    );
    return { id: event.id, delivered };
  }

  private async deliver({ properties, attributes }: Resource<RuleProperties>, event: BusEvent): Promise<void> {
    const { EventBusName, EventPattern, State, Targets = [] } = properties;
    if (State === 'DISABLED' || !isDefault(EventBusName) || !EventPattern || !matches(EventPattern, event)) return;
    const { functions, permissions } = this.parts;
    const deliveries = Targets.map(async ({ Arn, Input, InputPath, InputTransformer }) => {
      const arn = String(Arn);
      if (!functions.has(arn) || (Input ?? InputPath ?? InputTransformer)) {
        throw new NotModelledError('targets other than a function that gets the whole event');
      }
      if (!permissions.ruleMayInvoke(arn, attributes.Arn ?? '')) throw new Error(`EventBridge may not invoke ${arn}.`);
      const { status, payload } = await functions.invoke(arn, JSON.stringify(event));
      if (status !== 'returned') throw new Error(`The target ${arn} failed, and is not tried again here: ${payload}`);
    });
    await Promise.all(deliveries);
  }
}

function isDefault(bus = 'default'): boolean {
  return bus === 'default' || bus.endsWith(':event-bus/default');
}

function matches(pattern: unknown, value: unknown): boolean {
  if (!Array.isArray(pattern)) {
    return isRecord(value) && Object.entries(pattern as object).every(([field, own]) => matches(own, value[field]));
  }
  if (pattern.some(isRecord)) throw new NotModelledError('event patterns with anything but exact values');
  return [value].flat().some((own) => pattern.includes(own));
}
