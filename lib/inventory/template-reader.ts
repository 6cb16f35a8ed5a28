import {
  CfnElement,
  CfnResource,
  DefaultTokenResolver,
  type IPostProcessor,
  type IResolvable,
  type IResolveContext,
  Reference,
  Stack,
  Stage,
  Token,
  Tokenization,
} from 'aws-cdk-lib';
import type { IConstruct } from 'constructs';
import { isRecord } from '../../core/json';
import { digest } from '../digest';

const MARKER = /«[^«»]*»/g;

/** Whether text from a `TemplateReader` holds a value that is known only at deployment. */
export function isDeployTime(text: string): boolean {
  return text.includes('«');
}

/**
 * Reads resources as they will be in the template, property overrides included.
 *
 * A value that is known only at deployment reads as a marker such as `«Prod:Pool1234.Arn»`. A marker is the same from
 * whichever stack it is read, so such values can be compared, and it can be turned back into a token.
 */
export class TemplateReader {
  private readonly meanings = new Map<string, unknown>();
  private readonly byType = new Map<string, CfnResource[]>();
  private readonly resolver = new MarkingResolver((reference, context) => this.markReference(reference, context));

  constructor(private readonly scope: IConstruct) {
    const stage = Stage.of(scope);
    for (const construct of (stage ?? scope.node.root).node.findAll()) {
      if (!CfnResource.isCfnResource(construct) || Stage.of(construct) !== stage) continue;
      const others = this.byType.get(construct.cfnResourceType);
      if (others) others.push(construct);
      else this.byType.set(construct.cfnResourceType, [construct]);
    }
  }

  /** The resources of a CloudFormation type, in all the stacks that are deployed together with the scope. */
  resources(type: string): readonly CfnResource[] {
    return this.byType.get(type) ?? [];
  }

  allResources(): CfnResource[] {
    return [...this.byType.values()].flat();
  }

  /** Something that was read, as text in which each function's marker gives way to its arguments. `Fn::If` stays shut. */
  expand(value: unknown): string {
    return JSON.stringify(value ?? '').replace(MARKER, (marker) =>
      /^«Fn::(?!If )/.test(marker) ? this.expand(this.meanings.get(marker)) : marker,
    );
  }

  /** The resources that something which was read refers to, outside any `Fn::If`. */
  referents(value: unknown): CfnResource[] {
    const targets = (this.expand(value).match(MARKER) ?? []).map((marker) => this.targetOf(marker));
    return [...new Set(targets)].filter((target) => target !== undefined && CfnResource.isCfnResource(target));
  }

  properties<T>(resource: CfnResource): T {
    const { Resources = {} } = resource._toCloudFormation() as { Resources?: object };
    return (this.read<{ Properties?: T } | undefined>(Object.values(Resources)[0], resource)?.Properties ?? {}) as T;
  }

  text(value: string | IResolvable): string {
    return this.read<string>(value, this.scope);
  }

  read<T>(value: unknown, scope: IConstruct): T {
    return this.flatten(Tokenization.resolve(value, { scope, resolver: this.resolver }), Stack.of(scope)) as T;
  }

  /** Turns the markers in something that was read back into tokens, so that it can be written elsewhere. */
  restore<T>(value: T): T {
    if (typeof value === 'string') {
      return value.replace(MARKER, (marker) => {
        if (!this.meanings.has(marker)) return marker;
        const meaning = this.meanings.get(marker);
        return Token.asString(Reference.isReference(meaning) ? meaning : this.restore(meaning));
      }) as T;
    }
    return mapChildren(value, (child) => this.restore(child)) as T;
  }

  private targetOf(marker: string): IConstruct | undefined {
    const meaning = this.meanings.get(marker);
    if (Reference.isReference(meaning)) return meaning.target;
    if (/^«(AWS|Fn)::/.test(marker)) return undefined;
    // A reference that the app spells by hand, such as `{ Ref: logicalId }`.
    return this.allResources().find(({ ref }) => marker.startsWith(this.text(ref).replace(/Ref»$/, '')));
  }

  private markReference(reference: Reference, context: IResolveContext): string {
    const { target, displayName } = reference;
    const name = CfnElement.isCfnElement(target) ? `${context.resolve(target.logicalId)}.${displayName}` : displayName;
    const marker = `«${Stack.of(target).node.path}:${name}»`;
    this.meanings.set(marker, reference);
    return marker;
  }

  private mark(name: string, intrinsic: unknown): string {
    const marker = `«${name}»`;
    if (!this.meanings.has(marker)) this.meanings.set(marker, intrinsic);
    return marker;
  }

  private flatten(value: unknown, stack: Stack): unknown {
    const flat = mapChildren(value, (child) => this.flatten(child, stack));
    const entries = isRecord(flat) ? Object.entries(flat) : [];
    const [name, argument] = entries[0] ?? [''];
    if (entries.length !== 1 || !(name === 'Ref' || name.startsWith('Fn::'))) return flat;

    if (name === 'Ref' && typeof argument === 'string') {
      if (isDeployTime(argument)) return argument;
      return this.mark(argument.startsWith('AWS::') ? argument : `${stack.node.path}:${argument}.Ref`, flat);
    }
    if (name === 'Fn::GetAtt') return this.mark(`${stack.node.path}:${[argument].flat().join('.')}`, flat);
    if (name === 'Fn::Join' && Array.isArray(argument) && Array.isArray(argument[1])) {
      return argument[1].join(argument[0]);
    }
    const [template, variables = {}] = [argument].flat();
    if (name === 'Fn::Sub' && typeof template === 'string' && isRecord(variables)) {
      return template.replace(/\$\{([^!}]+)\}/g, (_, variable: string) => {
        const reference = variable.includes('.') ? { 'Fn::GetAtt': variable } : { Ref: variable };
        return String(Object.hasOwn(variables, variable) ? variables[variable] : this.flatten(reference, stack));
      });
    }
    return this.mark(`${name} ${digest(JSON.stringify(argument), 12)}`, flat);
  }
}

class MarkingResolver extends DefaultTokenResolver {
  constructor(private readonly mark: (reference: Reference, context: IResolveContext) => string) {
    super({ join: (left: unknown, right: unknown) => ({ 'Fn::Join': ['', [left ?? '', right ?? '']] }) });
  }

  override resolveToken(token: IResolvable, context: IResolveContext, postProcessor: IPostProcessor): unknown {
    // Shaped like an intrinsic, because an L1's validator accepts one in place of any type.
    if (Reference.isReference(token)) return { Ref: this.mark(token, context) };
    return super.resolveToken(token, context, postProcessor);
  }
}

function mapChildren(value: unknown, map: (child: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map(map);
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, map(child)]));
}
