import { createHash } from 'node:crypto';

export function sha256(data: string | Buffer): string {
  return createHash('sha256').update(data).digest('hex');
}

const MAX_PLAIN_LENGTH = 256;

/**
 * The end of a table key: `#` and the text itself, or `~` and its digest where the text is too long for a key or
 * would not survive as UTF-8. Different texts never give the same result.
 */
export function keySuffix(text: string): string {
  if (text.length <= MAX_PLAIN_LENGTH && text.isWellFormed()) return `#${text}`;
  return `~${sha256(Buffer.from(text, 'utf16le'))}`;
}
