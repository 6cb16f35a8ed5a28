import type { AttributeValue, UpdateItemCommandInput } from '@aws-sdk/client-dynamodb';

export type Attributes = Readonly<Record<string, AttributeValue>>;

export function numeric(value: number | bigint): AttributeValue {
  return { N: String(value) };
}

type Expressions = Pick<
  UpdateItemCommandInput,
  'UpdateExpression' | 'ConditionExpression' | 'ExpressionAttributeNames' | 'ExpressionAttributeValues'
>;

/** Collects the clauses of one conditional write. Names and values go in as placeholders, so they stay data. */
export class Update {
  private readonly names = new Map<string, string>();
  private readonly values: Record<string, AttributeValue> = {};
  private valueCount = 0;
  private readonly assignments: string[] = [];
  private readonly removals = new Set<string>();
  private readonly additions: string[] = [];
  private readonly deletions: string[] = [];
  private readonly conditions: string[] = [];

  name(attribute: string): string {
    const known = this.names.get(attribute);
    if (known !== undefined) return known;
    const placeholder = `#${this.names.size}`;
    this.names.set(attribute, placeholder);
    return placeholder;
  }

  value(value: AttributeValue): string {
    const placeholder = `:${this.valueCount++}`;
    this.values[placeholder] = value;
    return placeholder;
  }

  number(value: number | bigint): string {
    return this.value(numeric(value));
  }

  set(path: string, expression: string): void {
    this.assignments.push(`${path} = ${expression}`);
  }

  remove(path: string): void {
    this.removals.add(path);
  }

  /** Adds to a number or a set, which may be missing. */
  add(path: string, value: string): void {
    this.additions.push(`${path} ${value}`);
  }

  /** Takes members out of a set. */
  delete(path: string, members: string): void {
    this.deletions.push(`${path} ${members}`);
  }

  require(condition: string): void {
    this.conditions.push(condition);
  }

  requireAny(conditions: readonly string[]): void {
    this.require(`(${conditions.join(' OR ')})`);
  }

  requireMissingOr(path: string, condition: string): void {
    this.requireAny([`attribute_not_exists(${path})`, condition]);
  }

  /** The condition that a number is at most, or at least, this much. A missing one counts as 0. */
  bound(attribute: string, relation: '<=' | '>=', value: number): string {
    const [name, number] = [this.name(attribute), this.number(value)];
    const holdsIfMissing = relation === '<=' ? value >= 0 : value <= 0;
    return holdsIfMissing ? `NOT ${name} ${relation === '<=' ? '>' : '<'} ${number}` : `${name} ${relation} ${number}`;
  }

  /** Requires that the attribute still has this value, or is still missing. */
  requireAsSeen(attribute: string, value: AttributeValue | undefined): void {
    const name = this.name(attribute);
    this.require(value === undefined ? `attribute_not_exists(${name})` : `${name} = ${this.value(value)}`);
  }

  /** Compare and swap: replaces the attributes `before`, if they are all still as they were, by those `after`. */
  swap(before: Attributes, after: Attributes): void {
    for (const [attribute, value] of Object.entries(before)) {
      this.requireAsSeen(attribute, value);
      if (!(attribute in after)) this.remove(this.name(attribute));
    }
    for (const [attribute, value] of Object.entries(after)) this.set(this.name(attribute), this.value(value));
  }

  get isEmpty(): boolean {
    return this.assignments.length + this.removals.size + this.additions.length + this.deletions.length === 0;
  }

  expressions(): Expressions {
    const clauses = { SET: this.assignments, REMOVE: [...this.removals], ADD: this.additions, DELETE: this.deletions };
    const names: Record<string, string> = {};
    for (const [attribute, placeholder] of this.names) names[placeholder] = attribute;
    return {
      UpdateExpression: Object.entries(clauses)
        .flatMap(([verb, parts]) => (parts.length > 0 ? [`${verb} ${parts.join(', ')}`] : []))
        .join(' '),
      ConditionExpression: this.conditions.join(' AND ') || undefined,
      ExpressionAttributeNames: names,
      ExpressionAttributeValues: this.valueCount > 0 ? this.values : undefined,
    };
  }
}
