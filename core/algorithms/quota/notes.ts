import type { WindowSpec } from '../window';
import type { Frame, LastCharge, Row } from './state';

type Note = string | number;

/** The letter under which each note on a row is stored. Later releases may add their own. */
export const MARKS = { lastCharge: 'p', frame: 'f', waived: 'w', leased: 'l', fromCredits: 'c', overage: 'o' } as const;

/** Format version 1 deletes all that begins with a counter's id, so what must last begins with this instead. */
export function ledgerName(counterId: string): string {
  return `=${counterId.slice(0, -2)}`;
}

export function lastChargeNote({ allowance, plan }: LastCharge): string {
  return plan === '' ? `${allowance}` : `${allowance} ${plan}`;
}

/** All of a row but its amount, by mark. */
export function notesOf(key: number, row: Row): [string, Note][] {
  const { lastCharge, frame, waived, leased, fromCredits, overage, otherNotes } = row;
  return Object.entries({
    ...otherNotes,
    ...(lastCharge && { [MARKS.lastCharge]: lastChargeNote(lastCharge) }),
    ...(frame && { [MARKS.frame]: frameNote(key, frame) }),
    ...(waived && { [MARKS.waived]: waived }),
    ...(fromCredits !== undefined && { [MARKS.fromCredits]: fromCredits }),
    ...(overage !== undefined && { [MARKS.overage]: overage }),
    ...(leased && { [MARKS.leased]: 1 }),
  });
}

export function withNote(key: number, row: Row | undefined, mark: string, note: Note): Row {
  switch (mark) {
    case MARKS.lastCharge: {
      const [allowance, ...plan] = String(note).split(' ');
      return { ...row, lastCharge: { allowance: Number(allowance), plan: plan.join(' ') } };
    }
    case MARKS.frame: {
      const [spec, from, until] = String(note).split(',');
      const instant = (offset: string): number => key + Number(offset);
      const frame = { spec: (spec as WindowSpec) || undefined, from: instant(from ?? '0') };
      return { ...row, frame: until === undefined ? frame : { ...frame, until: instant(until) } };
    }
    case MARKS.waived:
      return { ...row, waived: Number(note) };
    case MARKS.fromCredits:
      return { ...row, fromCredits: Number(note) };
    case MARKS.overage:
      return { ...row, overage: Number(note) };
    case MARKS.leased:
      return { ...row, leased: true };
    default:
      return { ...row, otherNotes: { ...row?.otherNotes, [mark]: note } };
  }
}

/** Times count from the key, which keeps them short. */
function frameNote(key: number, { spec = '' as WindowSpec, from, until }: Frame): string {
  const times = until !== undefined ? [from, until] : from !== key ? [from] : [];
  return [spec, ...times.map((time) => time - key)].join(',');
}
