import { Tokenizer, TokenParser, TokenType } from '@streamparser/json';
import { UsageError } from './exit';
import type { TextFile } from './text-file';

/** A value at one of the paths that were asked for. */
interface JsonItem {
  readonly value: unknown;
  /** Its name or index in its parent. */
  readonly key?: string | number;
}

const MAX_ITEM_LENGTH = 4 * 1024 * 1024;
const MAX_DEPTH = 32;
const OPENERS: readonly TokenType[] = [TokenType.LEFT_BRACE, TokenType.LEFT_BRACKET];
const CLOSERS: readonly TokenType[] = [TokenType.RIGHT_BRACE, TokenType.RIGHT_BRACKET];

/** A long id keeps its digits. */
class ExactTokenizer extends Tokenizer {
  protected override parseNumber(digits: string): number {
    return (/^\d{16,}$/.test(digits) ? digits : Number(digits)) as number;
  }
}

/** Streams the values at some paths, such as `$.events.*`, out of JSON documents that follow each other. */
export async function* jsonItems({ chunks }: TextFile, paths: string[]): AsyncGenerator<JsonItem> {
  const [tokenizer, parser] = [new ExactTokenizer(), new TokenParser({ paths, keepStack: false, separator: '' })];
  const items: JsonItem[] = [];
  let [depth, unused] = [0, 0];
  tokenizer.onToken = (token) => {
    depth += OPENERS.includes(token.token) ? 1 : CLOSERS.includes(token.token) ? -1 : 0;
    if (depth > MAX_DEPTH)
      throw new UsageError(`Its JSON is nested more than ${MAX_DEPTH} deep. Give the file as AWS wrote it.`);
    parser.write(token);
  };
  parser.onValue = ({ value, key }) => items.push({ value, key });
  for await (const chunk of chunks) {
    try {
      tokenizer.write(chunk);
    } catch (error) {
      // The parser's message may quote a credential.
      throw error instanceof UsageError
        ? error
        : new UsageError('It begins as JSON, but is not valid JSON. Export it again.');
    }
    unused = items.length > 0 ? 0 : unused + chunk.length;
    if (unused > MAX_ITEM_LENGTH)
      throw new UsageError(
        `It has ${MAX_ITEM_LENGTH} characters of JSON without a whole entry. Give the file as AWS wrote it.`,
      );
    yield* items.splice(0);
  }
  if (depth > 0) throw new UsageError('Its JSON is cut short. Export it again.');
}
