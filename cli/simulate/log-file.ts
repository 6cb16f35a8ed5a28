import { readdirSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { readCsv } from '../csv';
import { UsageError } from '../exit';
import { jsonItems } from '../json-items';
import { openText, type TextFile } from '../text-file';
import type { Fields } from './fields';
import { isEntryLine, type Parsed, parseLine, unwrapped } from './log-lines';
import { refuseOtherLogs } from './other-logs';

/** In a JSON document, `line` counts the entries. */
type EntryHandler = (line: number, entry: Parsed) => void;

/** The AWS CLI's text output has a page of up to 1 MB of messages on each line. */
const MAX_LINE_LENGTH = 2 * 1024 * 1024;
const LINES_ABOVE_HEADER = 50;
/** What CloudWatch Logs leaves in a bucket to see whether it may export there. */
const EXPORT_PROBE = 'aws-logs-write-test';

/** A line above the first entry that has no time is a title. */
const CLOCK_TIME = /\d\d:\d\d:\d\d|\d{10}/;
const EMPTY_ROW = /^[\s,;|`-]*$/;
const JSON_LIST = /^\[\s*[{["\]]/;
/** What the AWS CLI prints, or what a subscription delivers. */
const CLOUDWATCH_DOCUMENT =
  /^\{\s*"(events|results|messageType|logEvents|searchedLogStreams|nextForwardToken|nextToken|queryLanguage|statistics)"\s*:\s*[[{"]/;
const CLOUDWATCH_PATHS = [
  '$.events.*',
  '$.results.*',
  '$.logEvents.*',
  '$.NextToken',
  '$.status',
  '$.statistics.recordsMatched',
];
const CONTROL_MESSAGE = 'CWL CONTROL MESSAGE';

/** The files themselves, and those within any directory. `-` is standard input. */
export function logFiles(paths: readonly string[]): string[] {
  const files = paths.flatMap((path) => {
    if (path === '-' || !statSync(path).isDirectory()) return path;
    const names = readdirSync(path, { recursive: true, encoding: 'utf8' }).sort();
    return names
      .filter((name) => !basename(name).startsWith('.') && basename(name) !== EXPORT_PROBE)
      .map((name) => join(path, name))
      .filter((file) => statSync(file).isFile());
  });
  return [...new Set(files)];
}

/** Reads a log in any of the formats of API Gateway, in any of CloudWatch's wrappers. */
export async function readLogFile(path: string, fields: Fields, handle: EntryHandler): Promise<void> {
  const file = await openText(path);
  const head = file.head.trim();
  if (head === '') return;
  const handleAll = (line: number, entries: readonly Parsed[]): void => {
    for (const entry of entries) handle(line, entry);
  };
  refuseOtherLogs(head.slice(0, 4096));
  const paths = JSON_LIST.test(head)
    ? ['$.*']
    : CLOUDWATCH_DOCUMENT.test(head)
      ? CLOUDWATCH_PATHS
      : /^\{[\r\n]/.test(head) && ['$'];
  if (paths) return readDocuments(file, paths, fields, handleAll);

  const lines = head.split(/[\r\n]+/, LINES_ABOVE_HEADER);
  const isHeader = (line: string): boolean =>
    !/^[^,;\t|]*\{/.test(line) && fields.headingsIn(line) >= (/[,;\t|]/.test(line) ? 2 : 1);
  const first = lines.find((line) => isHeader(line) || isEntryLine(line, fields));
  if (first === undefined || !isEntryLine(first, fields)) return readRows(file, fields, handleAll);
  // The AWS CLI's text output has lines for its tokens and streams.
  const isText = first.startsWith('EVENTS\t');
  let hasBegun = false;
  await forEachLine(file.chunks, (text, line) => {
    hasBegun ||= text.trim().startsWith(first.trim()) || CLOCK_TIME.test(text);
    if (hasBegun && !EMPTY_ROW.test(text) && (!isText || text.startsWith('EVENTS\t')))
      handleAll(line, parseLine(text, fields));
  });
}

type ListHandler = (line: number, entries: readonly Parsed[]) => void;

async function readRows(file: TextFile, fields: Fields, handle: ListHandler): Promise<void> {
  let named: readonly string[] = [];
  const onHeader = ({ found }: { found: string[] }): void => {
    if (found.length === 0) {
      throw new UsageError(
        "It has no known column, and is in none of API Gateway's formats. Give JSON lines, CLF, or CSV with a header.",
      );
    }
    named = found;
  };
  for await (const { line, cells, problem } of readCsv(file, { columns: fields.headings, required: [], onHeader })) {
    for (const name of named) cells[name] ??= '';
    handle(line, problem === undefined ? unwrapped(cells, fields) : [problem.replace(/^It/, 'it').replace(/\.$/, '')]);
  }
}

async function readDocuments(file: TextFile, paths: string[], fields: Fields, handle: ListHandler): Promise<void> {
  let count = 0;
  for await (const { key, value } of jsonItems(file, paths)) {
    if (typeof key === 'string') requireWhole(key, value, count);
    else if (typeof value === 'string') handle(++count, parseLine(value, fields));
    else if (!String((value as { message?: unknown } | null)?.message).startsWith(CONTROL_MESSAGE)) {
      // A row of a query's results is a list of fields.
      const object = Array.isArray(value)
        ? Object.fromEntries(value.map((own) => [own?.field, own?.value]))
        : Object(value);
      handle(++count, unwrapped(fields.collect(object, {}), fields));
    }
  }
}

/** A part of a log would show too few refusals. */
function requireWhole(key: string, value: unknown, count: number): void {
  const cause =
    key === 'NextToken'
      ? value && 'more events follow. Export it without --max-items'
      : key === 'status'
        ? value !== 'Complete' && 'its query had not completed. Get the results again'
        : Number(value) > count &&
          count > 0 &&
          `its query matched ${Number(value)} events and returned ${count}. Query a shorter time, or use "aws logs filter-log-events"`;
  if (cause) throw new UsageError(`It is only a part of the log: ${cause}.`);
}

/** Unlike `readline`, it gives up on a line that does not end. */
async function forEachLine(source: AsyncIterable<string>, handle: (text: string, line: number) => void): Promise<void> {
  let [unfinished, line] = ['', 0];
  const take = (text: string): void => {
    line++;
    if (/\S/.test(text)) handle(text, line);
  };
  for await (const chunk of source) {
    const block = unfinished + chunk;
    const lines = block.split(block.includes('\r') ? /\r\n|\n|\r(?!$)/ : '\n');
    unfinished = lines.pop() as string;
    for (const text of lines) take(text);
    if (unfinished.length > MAX_LINE_LENGTH) {
      throw new UsageError(
        `Line ${line + 1} is longer than ${MAX_LINE_LENGTH} characters. Write one entry on each line.`,
      );
    }
  }
  take(unfinished);
}
