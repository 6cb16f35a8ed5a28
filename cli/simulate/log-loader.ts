import type { Policy, Subject } from '../../core/policy';
import { quote } from '../../core/validate';
import { addressGroup, parseAddress } from '../../engine/address';
import { UsageError } from '../exit';
import { withoutCell } from '../secrets';
import {
  type Entry,
  type Fields,
  hasValue,
  ROLES,
  type Role,
  sourceOf,
  type TenantField,
  withoutCredential,
} from './fields';
import { readLogFile } from './log-file';
import type { LogRoute, LogRouter } from './log-routes';
import { parseLogTime, timeProblem } from './log-time';
import { limitsOf } from './replay';
import { type LoggedCaller, Requests, TooLargeError } from './requests';
import type { TenantPlans } from './tenant-plans';

/** Lines that were left out or fell short, with where the first one is. */
class Incidents {
  count = 0;
  first = '';

  add(describe: () => string): void {
    if (this.count++ === 0) this.first = describe();
  }
}

export interface LoaderParts {
  readonly policy: Policy;
  readonly fields: Fields;
  readonly router: LogRouter;
  readonly plans: TenantPlans;
  readonly skipBadRows: boolean;
}

interface Located {
  readonly file: string;
  readonly line: number;
  readonly entry: Entry;
}

/** The tenant's field is chosen from this many entries of a file, or of several short ones. */
const SAMPLE_SIZE = 5000;
const PLAIN_IPV4 = /^(([1-9]\d{0,2}|0)\.){3}([1-9]\d{0,2}|0)$/;
/** An optional verb and origin, the path, and the query: `GET https://host/orders?a=1 HTTP/1.1` or less. An HTTP API's route has a verb of its own. */
const TARGET = /^(?:([A-Za-z]+) +(?:[A-Z]+ +(?=\/))?)?(?:https?:\/\/[^/]*)?([^?\s]*)(?:\?(\S*))?/;
/** Most are like this, and a test is quicker than taking one apart. */
const BARE_PATH = /^\/[^?\s]*$/;

/** Turns the entries of log files into requests, and keeps account of what it could not use. */
export class LogLoader {
  readonly requests = new Requests();
  readonly badRows = new Incidents();
  readonly unrouted = new Incidents();
  /** Requests to a limited route that do not name a subject. */
  readonly lacking: Record<Subject, number> = { tenant: 0, user: 0, key: 0, ip: 0, service: 0 };
  /** Of the requests without a tenant: those that were served, and those of which the log does not say. */
  readonly nameless = { served: 0, unknown: 0 };
  /** Requests that name their tenant. */
  named = 0;
  tenantField: string | undefined;
  tenantSource: TenantField = 'tenant';
  /** For files that call the tenant's field something else. */
  readonly otherTenantFields = new Map<string, string>();
  hasMilliseconds = false;
  hasQueries = false;
  private sample: Located[] | undefined = [];
  private lastTime: { text: string; ms?: number } = { text: '' };

  /** What the limits count by. Other ids would only take up memory. */
  private readonly counted: ReadonlySet<Subject>;

  constructor(private readonly parts: LoaderParts) {
    this.counted = new Set(limitsOf(parts.policy).map(({ limit }) => limit.by));
  }

  async load(files: readonly string[], onProgress: (lines: number) => void = () => {}): Promise<void> {
    let lines = 0;
    for (const file of files) {
      this.sample ??= [];
      const enough = this.sample.length + SAMPLE_SIZE;
      await readLogFile(file, this.parts.fields, (line, entry) => {
        if (typeof entry === 'string') this.reject(file, line, entry);
        else if (this.sample === undefined) this.take({ file, line, entry });
        else if (this.sample.push({ file, line, entry }) >= enough) this.endSample();
        if (++lines % 100_000 === 0) onProgress(lines);
      }).catch((error: NodeJS.ErrnoException) => {
        throw explained(error, file);
      });
      if ((this.sample?.length ?? 0) >= SAMPLE_SIZE) this.endSample();
    }
    this.endSample();
  }

  private endSample(): void {
    const { sample = [] } = this;
    this.sample = undefined;
    if (sample.length === 0) return;
    if (this.tenantField === undefined) this.chooseTenantField(sample);
    const byFile = new Map(sample.map(({ file }): [string, Entry[]] => [file, []]));
    for (const { file, entry } of sample) byFile.get(file)?.push(entry);
    for (const [file, entries] of byFile) this.findOtherTenantField(file, entries);
    for (const located of sample) this.take(located);
  }

  /** Only a field of the same sort will do, or a file of unauthenticated requests would make tenants of addresses. */
  private findOtherTenantField(file: string, entries: readonly Entry[]): void {
    if (entries.some((entry) => entry[this.tenantField ?? ''] !== undefined)) return;
    const other = this.parts.fields.byRole.tenant.find(
      (name) => sourceOf(name) === this.tenantSource && entries.some((entry) => hasValue(entry[name])),
    );
    if (other !== undefined) this.otherTenantFields.set(file, other);
  }

  private chooseTenantField(sample: readonly Located[]): void {
    const { fields } = this.parts;
    for (const role of ROLES) {
      if (fields.chosen[role] === undefined || sample.some(({ entry }) => fields.mentions(entry, role))) continue;
      throw new LocatedError(`The log has no field ${quote(fields.chosen[role])}. Correct --field ${role}=NAME.`);
    }
    const candidates = fields.byRole.tenant;
    // A field that only an exempt method fills, as IAM does `user`, names no tenant.
    const limited = sample.filter(
      ({ entry }) => this.parts.router.routes[this.routeOf(entry).route ?? -1]?.access === 'authenticated',
    );
    const filled = candidates.find((name) =>
      (limited.length > 0 ? limited : sample).some(({ entry }) => hasValue(entry[name])),
    );
    this.tenantField = fields.chosen.tenant === undefined ? filled : candidates[0];
    this.tenantSource = sourceOf(this.tenantField ?? '');
  }

  private take(located: Located): void {
    const problem = this.add(located);
    if (problem !== undefined) this.reject(located.file, located.line, problem);
  }

  /** Returns what is wrong with the entry, if anything is. */
  private add({ file, line, entry }: Located): string | undefined {
    const { fields } = this.parts;
    const timeText = fields.valueOf(entry, 'time');
    if (timeText === undefined) return missing('time');
    if (timeText !== this.lastTime.text) this.lastTime = { text: timeText, ms: parseLogTime(timeText) };
    const time = this.lastTime.ms;
    if (time === undefined) {
      return fields.mentions(entry, 'key') ? withoutCell(timeProblem(timeText), timeText) : timeProblem(timeText);
    }

    if (!fields.mentions(entry, 'path') && !fields.mentions(entry, 'resource')) return missing('path');
    const { verb, query, route } = this.routeOf(entry);
    if (verb === undefined && !fields.mentions(entry, 'method')) return missing('method');
    if (route === undefined) this.unrouted.add(() => `${file}, line ${line}`);
    else this.addRequest(file, entry, time, route);
    this.hasMilliseconds ||= time % 1000 !== 0;
    this.hasQueries ||= query !== '';
    return undefined;
  }

  private routeOf(entry: Entry): { verb?: string; query: string; route?: number } {
    const { fields, router } = this.parts;
    const template = fields.valueOf(entry, 'resource') ?? '';
    const { verb: resourceVerb, path: resource } = targetOf(template);
    const { verb: pathVerb, path, query: pathQuery } = targetOf(fields.valueOf(entry, 'path') ?? template);
    const verb = (fields.valueOf(entry, 'method') ?? pathVerb ?? resourceVerb)?.toUpperCase();
    const query = pathQuery ?? fields.valueOf(entry, 'query')?.replace(/^\?/, '') ?? '';
    // API Gateway logs `-` for the resource of a request that no method took.
    return { verb, query, route: verb && hasValue(path) ? router.find(verb, resource, path, query) : undefined };
  }

  private addRequest(file: string, entry: Entry, time: number, route: number): void {
    const { access } = this.parts.router.routes[route] as LogRoute;
    const address = access === 'exempt' ? undefined : this.addressOf(entry);
    if (access !== 'exempt' && address === undefined) this.lacking.ip++;
    const caller = access === 'authenticated' ? this.callerOf(file, entry, address) : undefined;
    this.requests.add(time, route, address, caller);
  }

  private callerOf(file: string, entry: Entry, address: string | undefined): LoggedCaller | undefined {
    const { fields, plans } = this.parts;
    const tenantField = this.otherTenantFields.get(file) ?? this.tenantField ?? '';
    const logged = entry[tenantField];
    if (!hasValue(logged)) {
      const status = Number(fields.valueOf(entry, 'status'));
      this.lacking.tenant++;
      if (!(status >= 400)) this.nameless[status > 0 ? 'served' : 'unknown']++;
      return undefined;
    }
    this.named++;
    const source = this.tenantSource;
    const tenant = (source === 'ip' && address) || withoutCredential(logged, tenantField);
    const idOf = (role: Role): string | undefined => {
      const field = fields.fieldOf(entry, role);
      return field === undefined
        ? undefined
        : field === tenantField
          ? tenant
          : withoutCredential(entry[field] as string, field);
    };
    // Where the tenant is only stood in for, the same stand-in is the best guess at the user and the key.
    const guess = source === 'tenant' ? undefined : tenant;
    const countsUsers = this.counted.has('user');
    const key = countsUsers || this.counted.has('key') ? (idOf('key') ?? guess) : undefined;
    const user = countsUsers ? (idOf('user') ?? key) : undefined;
    if (key === undefined) this.lacking.key++;
    if (user === undefined) this.lacking.user++;
    return { tenant, user, key, plan: plans.planOf(logged, tenant, fields.valueOf(entry, 'plan')) };
  }

  private addressOf(entry: Entry): string | undefined {
    const text = this.parts.fields.valueOf(entry, 'ip');
    if (text === undefined || PLAIN_IPV4.test(text)) return text;
    const address = parseAddress(text);
    return address && addressGroup(address, this.parts.policy.ipv6PrefixLength);
  }

  private reject(file: string, line: number, problem: string): void {
    const message = `${file}, line ${line}: ${problem}`;
    if (!this.parts.skipBadRows) throw new LocatedError(`${message}. To leave out such lines, pass --skip-bad-rows.`);
    this.badRows.add(() => message);
  }
}

function targetOf(text: string): { verb?: string; path: string; query?: string } {
  if (BARE_PATH.test(text)) return { verb: undefined, path: text, query: undefined };
  const [, verb, path = '', query] = TARGET.exec(text) ?? [];
  return { verb, path, query };
}

/** Needs no file's name put before it. */
class LocatedError extends UsageError {}

function explained(error: NodeJS.ErrnoException, file: string): Error {
  if (error instanceof TooLargeError) return new UsageError(`The log has ${error.message}. Replay a shorter time.`);
  if (error.code?.startsWith('Z_')) return new UsageError(`${file}: It is a damaged gzip file (${error.message}).`);
  const unplaced = error instanceof UsageError && !(error instanceof LocatedError);
  return unplaced ? new UsageError(`${file}: ${error.message}`) : error;
}

function missing(role: Role): string {
  return `it has no ${role}. If its field has an unusual name, pass --field ${role}=NAME`;
}
