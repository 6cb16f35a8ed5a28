import type { State } from '../../../core/algorithms';
import { ledgerName } from '../../../core/algorithms/quota/notes';
import { isQuotaId, type QuotaState } from '../../../core/algorithms/quota/state';
import type { Change, Snapshot, Step } from '../../../core/algorithms/transition';
import { bucketFormat } from './bucket-format';
import { logFormat, slotsFormat } from './entry-formats';
import { type Format, partsOf } from './format';
import { type Fields, isFieldOf, quotaFormat, splitRows, termsOf, withFields, withTerms } from './quota-format';
import { windowFormat } from './window-format';

/** By the letter of the algorithm's family, with which a counter's id ends. */
export const FORMATS: Readonly<Record<string, Format>> = {
  b: bucketFormat,
  q: quotaFormat,
  w: windowFormat,
  l: logFormat,
  s: slotsFormat,
};

/** How long a counter outlives its use, so that clocks which disagree never make it expire early. */
export const GRACE_MS = 600_000;
/** Some 140,000 years. Up to here, sums of two times are exact in Lua. */
const END_OF_TIME = 2 ** 52;

type Line = [id: string, keepUntil: string, blockedUntil: string, settings: string, conversion: string, body: string];

interface Decoded {
  readonly id: string;
  readonly settings: string;
  readonly state: State;
  readonly next?: Decoded;
}

export function formatOf(id: string): Format {
  return FORMATS[id.slice(-1)] as Format;
}

/** One subject's counters, as stored: for each, a line break and the fields of `Line` with `|` between them. */
export class RedisItem implements Snapshot {
  /** An instance remembers thousands of items, so each keeps only what was asked of it. */
  private decoded?: Decoded;

  /** Without `fields`, quotas have all that a decision needs, but not their notes and archived rows. */
  constructor(
    readonly text: string,
    readonly fields?: Fields,
  ) {}

  /** From the reply to HGETALL. */
  static whole(reply: unknown): RedisItem {
    const words = (reply as unknown[]).map(String);
    const fields = new Map(words.flatMap((field, i) => (i % 2 === 0 ? [[field, words[i + 1] ?? ''] as const] : [])));
    const text = fields.get('live') ?? '';
    fields.delete('live');
    return new RedisItem(text, fields);
  }

  state(id: string): State | undefined {
    return this.counter(id)?.state;
  }

  counterIds(): string[] {
    return this.lines().flatMap(([id]) => (id.at(-2) === '.' && id.slice(-1) in FORMATS ? id : []));
  }

  /** When its last counter stops mattering. */
  get keepUntil(): number {
    return Math.max(0, ...this.lines().map((line) => Number(line[1])));
  }

  /** The state, if it was written under other settings than these. */
  stateUnderOther(id: string, settings: string): State | undefined {
    const counter = this.counter(id);
    return counter?.settings === settings ? undefined : counter?.state;
  }

  blockedUntil(id: string): number | undefined {
    return Number(this.line(id)?.[2]) || undefined;
  }

  /** The subject after a change that was worked out here. With a quota in the change, this one must be whole. */
  after({ now }: Change, steps: readonly Step[]): RedisItem {
    const lines = new Map(this.lines().map((line) => [line[0], line]));
    const fields = new Map(this.fields);
    for (const {
      counter,
      change: { operation },
      next,
      blocksUntil = this.blockedUntil(counter.id) ?? 0,
    } of steps) {
      const { id } = counter;
      if (operation === 'refund' && !lines.has(id)) continue;
      const format = formatOf(id);
      const block = operation === 'reset' ? 0 : blocksUntil;
      const keepUntil = `${Math.min(END_OF_TIME, Math.max(now, block, format.mattersUntil(next, now))) + GRACE_MS}`;
      const [settings, conversion] = [format.settings(next), format.conversion(next)];
      const split = isQuotaId(id) ? splitRows(id, next as QuotaState, fields) : undefined;
      lines.set(id, [id, keepUntil, `${block}`, settings, conversion, format.body(split?.inLine ?? next)]);
      if (split === undefined) continue;
      const name = ledgerName(id);
      lines.set(name, [name, keepUntil, '0', settings, conversion, termsOf(next as QuotaState, now)]);
      for (const field of fields.keys()) if (isFieldOf(id, field)) fields.delete(field);
      for (const [field, value] of split.fields) fields.set(field, value);
    }
    return new RedisItem([...lines.values()].map((line) => `\n${line.join('|')}`).join(''), this.fields && fields);
  }

  private decode([id, , , settings, conversion, body]: Line): State {
    const state = formatOf(id).decode({ settings, conversion, body });
    if (!isQuotaId(id)) return state;
    const terms = this.line(ledgerName(id));
    // Format version 1 converts a counter and leaves its terms behind.
    const holds = terms?.[3] === settings && terms[4] === conversion;
    const quota = holds ? withTerms(state as QuotaState, terms[5]) : (state as QuotaState);
    return this.fields ? withFields(id, quota, this.fields) : quota;
  }

  private counter(id: string): Decoded | undefined {
    for (let known = this.decoded; known; known = known.next) if (known.id === id) return known;
    const line = this.line(id);
    if (line === undefined) return undefined;
    this.decoded = { id, settings: line[3], state: this.decode(line), next: this.decoded };
    return this.decoded;
  }

  private line(id: string): Line | undefined {
    const { text } = this;
    const from = text.indexOf(`\n${id}|`) + 1;
    if (from === 0) return undefined;
    const end = text.indexOf('\n', from);
    return partsOf(text, '|', from, end < 0 ? text.length : end) as Line;
  }

  private lines(): Line[] {
    return this.text
      .split('\n')
      .slice(1)
      .map((row) => row.split('|') as Line);
  }
}
