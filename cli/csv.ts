import { pipeline } from 'node:stream';
import { type Options, parse } from 'csv-parse';
import { parse as parseAll } from 'csv-parse/sync';
import { quote } from '../core/validate';
import { UsageError } from './exit';
import type { TextFile } from './text-file';

interface CsvLayout<Column extends string> {
  /** Each column's headings, the usual one first. Case, spaces and punctuation do not count. */
  readonly columns: Readonly<Record<Column, readonly string[]>>;
  /** The header is the first row that has all of these. */
  readonly required: readonly NoInfer<Column>[];
  readonly onHeader?: (header: {
    readonly found: NoInfer<Column>[];
    readonly ignored: string[];
    readonly headings: readonly string[];
  }) => void;
}

interface CsvRow<Column extends string> {
  /** The line of the file on which the row begins, from 1. */
  readonly line: number;
  /** Trimmed. An empty cell is absent. */
  readonly cells: Partial<Record<Column, string>>;
  /** Why the cells cannot be trusted. The caller decides whether that ends the run. */
  readonly problem?: string;
}

const SEPARATORS = [',', ';', '\t', '|'];
const HEAD_LENGTH = 64 * 1024;
/** Nothing, or the rule or the fence of a table in Markdown. */
const FILLER = /^(|```|:?-{3,}:?)$/;
const MAX_ROWS_ABOVE_HEADER = 50;
const MAX_ROW_BYTES = 1024 * 1024;

const OPTIONS: Options = {
  ltrim: true,
  relax_quotes: true,
  relax_column_count: true,
  record_delimiter: ['\r\n', '\n', '\r'],
  max_record_size: MAX_ROW_BYTES,
  skip_records_with_error: true,
};

/** Streams the rows of a CSV file as people save it: with any usual separator, a title, and blank rows. */
export async function* readCsv<Column extends string>(
  { head, chunks }: TextFile,
  layout: CsvLayout<Column>,
): AsyncGenerator<CsvRow<Column>> {
  const header = findHeader(head, layout);
  const { delimiter, index, headings, columns } = header;
  layout.onHeader?.({
    found: columns.filter((column) => column !== undefined),
    ignored: headings.filter((heading, i) => heading !== '' && columns[i] === undefined),
    headings,
  });

  const parser = parse({ ...OPTIONS, delimiter });
  // In line with the rows, because a stream that fails drops those that it still holds.
  parser.on('skip', (error) => parser.push(error));
  // The parser's own bound does not count separators.
  const bounded = async function* (): AsyncGenerator<string> {
    let [records, length] = [0, 0];
    for await (const chunk of chunks) {
      length = parser.info.records === records ? length + chunk.length : 0;
      records = parser.info.records;
      if (length > MAX_ROW_BYTES + 4 * HEAD_LENGTH) return void parser.push(new Error('too long'));
      yield chunk;
    }
  };
  let [nextLine, seen] = [1, 0];
  for await (const record of pipeline(bounded, parser, () => {}) as AsyncIterable<string[] | Error>) {
    const line = nextLine;
    if (!Array.isArray(record)) {
      throw new UsageError(
        `Line ${line} opens a quote that is never closed, or is longer than ${MAX_ROW_BYTES} bytes.`,
      );
    }
    nextLine += linesIn(record);
    const values = record.map((cell) => cell.trim());
    // Files that were joined repeat their header.
    const isHeader = seen++ <= index || headings.every((heading, i) => heading === values[i]);
    if (!isHeader && !values.every((value) => FILLER.test(value))) yield rowOf(line, values, header);
  }
}

interface Header<Column> {
  readonly delimiter: string;
  /** Among the file's rows. */
  readonly index: number;
  readonly headings: readonly string[];
  readonly columns: readonly (Column | undefined)[];
}

/** The separator is the one under which a row names the most columns. */
function findHeader<Column extends string>(head: string, { columns, required }: CsvLayout<Column>): Header<Column> {
  const entries = Object.entries(columns) as [Column, readonly string[]][];
  const byHeading = new Map(entries.flatMap(([column, names]) => names.map((name) => [plain(name), column])));
  const named = (header: Header<Column>): number => new Set(header.columns.filter(Boolean)).size;
  const [header] = SEPARATORS.flatMap((delimiter) =>
    parseAll(head.slice(0, HEAD_LENGTH), { ...OPTIONS, delimiter, to: MAX_ROWS_ABOVE_HEADER + 1 }).map(
      (record, index) => ({
        delimiter,
        index,
        headings: record.map((cell) => cell.trim()),
        columns: record.map((cell) => byHeading.get(plain(cell))),
      }),
    ),
  )
    .filter((candidate) => required.every((column) => candidate.columns.includes(column)))
    .sort((a, b) => named(b) - named(a) || a.index - b.index);

  if (header === undefined) {
    const wanted = required.map((column) => quote(columns[column][0])).join(', ');
    if (wanted === '') throw new UsageError('The file is empty.');
    throw new UsageError(`The file has no header. Save it as CSV in UTF-8, with a first row that names ${wanted}.`);
  }
  const own = header.columns.filter((_, i) => !isStandIn(header.headings[i]));
  const twice = own.find((column, i) => column !== undefined && own.indexOf(column) < i);
  if (twice !== undefined) {
    const rivals = header.headings.filter((_, i) => header.columns[i] === twice);
    throw new UsageError(`The columns ${rivals.map(quote).join(' and ')} mean the same. Remove or rename one.`);
  }
  return header;
}

function rowOf<Column extends string>(
  line: number,
  given: readonly string[],
  { columns, headings, delimiter }: Header<Column>,
): CsvRow<Column> {
  const values = given.some((value) => value.startsWith("'")) ? joinSingleQuoted(given, delimiter) : given;
  const cells: Partial<Record<Column, string>> = {};
  let problem: string | undefined;
  values.forEach((value, i) => {
    if (value === '') return;
    if (i >= columns.length) problem = 'It has more cells than the header. Quote any cell that holds the separator.';
    const column = columns[i];
    if (column === undefined) return;
    if (value.includes('\uFFFD')) problem = 'It is not UTF-8. Save the file as "CSV UTF-8".';
    if (cells[column] === undefined || !isStandIn(headings[i])) cells[column] = value;
  });
  return { line, cells, problem };
}

/** CloudWatch puts its own `@timestamp` beside a log's `timestamp`. */
function isStandIn(heading = ''): boolean {
  return heading.startsWith('@');
}

/** API Gateway's key file may have a list of ids in single quotes. */
function joinSingleQuoted(values: readonly string[], delimiter: string): string[] {
  const from = values.findIndex((value) => /^'\w+$/.test(value));
  const to = values.findIndex((value, i) => i > from && !/^\w+$/.test(value));
  if (from < 0 || !/^\w+'$/.test(values[to] ?? '')) return [...values];
  return values.toSpliced(from, to - from + 1, values.slice(from, to + 1).join(delimiter));
}

function linesIn(record: readonly string[]): number {
  return record.reduce((lines, cell) => lines + (cell.match(/\r\n|\n|\r/g)?.length ?? 0), 1);
}

export function plain(heading: string): string {
  return heading.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');
}
