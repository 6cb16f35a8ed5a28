import { readFileSync } from 'node:fs';
import { TemplateError } from '../errors';
import type { Report } from '../report';
import { resolve, type Scope } from './intrinsics';
import { type PhysicalNames, physicalNames, stableUuid } from './physical-names';

interface Declaration {
  readonly Type: string;
  readonly Condition?: string;
  readonly Properties?: Record<string, unknown>;
}

interface Template {
  readonly Parameters?: Record<string, { Type: string; Default?: unknown }>;
  readonly Mappings?: Record<string, Record<string, Record<string, unknown>>>;
  readonly Conditions?: Record<string, unknown>;
  readonly Resources?: Record<string, Declaration>;
  readonly Outputs?: Record<
    string,
    { Value: unknown; Description?: string; Condition?: string; Export?: { Name: unknown } }
  >;
}

/** A resource with its intrinsics resolved. */
export interface Resource<Properties> {
  readonly stack: Stack;
  readonly logicalId: string;
  readonly ref: string;
  readonly attributes: Readonly<Record<string, string>>;
  readonly properties: Properties;
}

export interface StackOutput {
  readonly stack: string;
  readonly key: string;
  readonly description?: string;
  readonly value: string;
}

/** What a stack needs from the assembly around it. */
export interface Surroundings {
  readonly directory: string;
  readonly stacks: readonly Stack[];
  readonly report: Report;
  assetPath(objectKey: string): string | undefined;
}

interface StackSource {
  readonly name: string;
  readonly templateFile: string;
  readonly account: string;
  readonly region: string;
  /** Asked for one name at a time, because a nested stack's parameters may depend on its siblings' outputs. */
  parameter(name: string): unknown;
}

export const PLACEHOLDER_PREFIX = 'unresolved-';

/** One template. Values are resolved on demand, so stacks may refer to each other in any order. */
export class Stack implements Scope {
  readonly name: string;
  readonly account: string;
  readonly region: string;
  private readonly template: Template;
  private readonly seed: string;
  private readonly nestedStacks = new Map<string, Stack>();

  constructor(
    private readonly source: StackSource,
    private readonly assembly: Surroundings,
  ) {
    this.name = source.name;
    this.account = source.account;
    this.region = source.region;
    this.template = JSON.parse(readFileSync(source.templateFile, 'utf8')) as Template;
    // With the directory in it, a restart finds its tables again and two assemblies can share an engine.
    this.seed = `${assembly.directory}/${this.account}/${this.region}/${this.name}`;
  }

  withNestedStacks(): Stack[] {
    const nested = this.declared('AWS::CloudFormation::Stack').map(([logicalId]) => this.nestedStack(logicalId));
    return [this, ...nested.flatMap((stack) => stack?.withNestedStacks() ?? [])];
  }

  ofType<Properties>(type: string): Resource<Properties>[] {
    return this.declared(type).map(([logicalId, { Properties = {} }]) => {
      const { ref, attributes = {} } = this.names(logicalId);
      return { stack: this, logicalId, ref, attributes, properties: resolve(Properties, this) as Properties };
    });
  }

  outputs(): StackOutput[] {
    return this.activeOutputs().map(([key, { Value, Description }]) => ({
      stack: this.name,
      key,
      description: Description,
      value: String(resolve(Value, this)),
    }));
  }

  ref(name: string): unknown {
    if (name.startsWith('AWS::')) return this.pseudoParameter(name);
    const parameter = this.template.Parameters?.[name];
    if (!parameter) return this.names(name).ref;
    const value = parameter.Type.startsWith('AWS::SSM::')
      ? undefined
      : (this.source.parameter(name) ?? parameter.Default);
    const text = value === undefined ? this.unresolved(`parameter "${name}"`) : String(value);
    return parameter.Type.includes('List') ? text.split(',') : text;
  }

  attribute(logicalId: string, name: string): unknown {
    const value = name.startsWith('Outputs.')
      ? this.nestedStack(logicalId)?.output(name.slice('Outputs.'.length))
      : this.names(logicalId).attributes?.[name];
    return value ?? this.unresolved(`${logicalId}.${name}`);
  }

  condition(name: string): boolean {
    const definition = this.template.Conditions?.[name];
    if (definition === undefined) throw new TemplateError(`Stack ${this.name} has no condition "${name}". Define it.`);
    return resolve(definition, this) === true;
  }

  mapping(name: string, key: string, field: string): unknown {
    return this.template.Mappings?.[name]?.[key]?.[field];
  }

  importValue(name: string): unknown {
    for (const stack of this.assembly.stacks) {
      if (stack.account !== this.account || stack.region !== this.region) continue;
      const found = stack.activeOutputs().find(([, { Export }]) => Export && resolve(Export.Name, stack) === name);
      if (found) return stack.output(found[0]);
    }
    return this.unresolved(`export "${name}"`);
  }

  stackOutput(stackName: string, key: string): unknown {
    const value = this.assembly.stacks.find(({ name }) => name === stackName)?.output(key);
    return value ?? this.unresolved(`output "${key}" of stack ${stackName}`);
  }

  unresolved(description: string): string {
    this.assembly.report.notice(
      `Stack ${this.name}: only a deployment can supply ${description}. A placeholder is used.`,
    );
    return `${PLACEHOLDER_PREFIX}${description.replace(/\W+/g, '-').replace(/-$/, '')}`;
  }

  private output(key: string): unknown {
    return resolve(this.template.Outputs?.[key]?.Value, this);
  }

  private activeOutputs(): [string, NonNullable<Template['Outputs']>[string]][] {
    return Object.entries(this.template.Outputs ?? {}).filter(([, output]) => this.isActive(output));
  }

  private declared(type: string): [string, Declaration][] {
    return Object.entries(this.template.Resources ?? {}).filter(
      ([, item]) => item.Type === type && this.isActive(item),
    );
  }

  private isActive({ Condition }: { readonly Condition?: string }): boolean {
    return Condition === undefined || this.condition(Condition);
  }

  private declaration(logicalId: string): Declaration {
    const found = this.template.Resources?.[logicalId];
    if (found && this.isActive(found)) return found;
    throw new TemplateError(
      `Stack ${this.name} refers to "${logicalId}", which it does not create. Fix the reference.`,
    );
  }

  private names(logicalId: string): PhysicalNames {
    const { Type, Properties } = this.declaration(logicalId);
    return physicalNames(Type, {
      seed: `${this.seed}/${logicalId}`,
      label: `${this.name}-${logicalId}`,
      region: this.region,
      account: this.account,
      property: (name) => resolve(Properties?.[name], this) as string | undefined,
    });
  }

  private nestedStack(logicalId: string): Stack | undefined {
    const known = this.nestedStacks.get(logicalId);
    if (known) return known;
    const { TemplateURL, Parameters } = this.declaration(logicalId).Properties ?? {};
    const templateFile = this.assembly.assetPath(String(resolve(TemplateURL, this)));
    if (!templateFile) {
      this.assembly.report.notice(`Nested stack ${logicalId} is left out: its template is not in the assembly.`);
      return undefined;
    }
    const parameter = (name: string): unknown => resolve((Parameters as Record<string, unknown>)?.[name], this);
    const source = { ...this.source, name: `${this.name}-${logicalId}`, templateFile, parameter };
    const stack = new Stack(source, this.assembly);
    this.nestedStacks.set(logicalId, stack);
    return stack;
  }

  private pseudoParameter(name: string): unknown {
    const values: Record<string, unknown> = {
      'AWS::AccountId': this.account,
      'AWS::Region': this.region,
      'AWS::Partition': 'aws',
      'AWS::URLSuffix': 'amazonaws.com',
      'AWS::StackName': this.name,
      'AWS::StackId': `arn:aws:cloudformation:${this.region}:${this.account}:stack/${this.name}/${stableUuid(this.seed)}`,
      'AWS::NotificationARNs': [],
      'AWS::NoValue': undefined,
    };
    if (name in values) return values[name];
    throw new TemplateError(`Stack ${this.name} refers to "${name}", which is no pseudo parameter. Fix the reference.`);
  }
}
