import { quote } from '../../core/validate';
import { sha256 } from '../../engine/digest';
import { keyIdOf } from '../../engine/tenants/records';
import { plain } from '../csv';
import { UsageError } from '../exit';

const USERS = ['userId', 'sub', 'principalId', 'username', 'user', 'caller'];
const KEYS = ['keyId', 'apiKeyId', 'apiKey', 'xApiKey'];
const ADDRESSES = ['ip', 'sourceIp', 'clientIp', 'ipAddress', 'remoteAddr'];
const TENANTS = ['tenantId', 'tenant', 'customerId', 'customer', 'organizationId', 'orgId', 'clientId'];

/** The fields that can play each role, the best first. */
const USUAL_FIELDS = {
  time: ['requestTimeEpoch', 'requestTime', 'time', 'datetime', 'timestamp', 'ts', 'epoch', 'date'],
  method: ['httpMethod', 'method', 'verb'],
  resource: ['resourcePath', 'resource', 'routeKey', 'route'],
  path: ['path', 'url', 'uri', 'request', 'endpoint'],
  query: ['queryString', 'query'],
  tenant: [...TENANTS, 'principalId', ...KEYS, ...USERS, ...ADDRESSES],
  user: USERS,
  key: KEYS,
  ip: ADDRESSES,
  plan: ['plan', 'tier'],
  status: ['status', 'statusCode'],
} satisfies Record<string, string[]>;

export type Role = keyof typeof USUAL_FIELDS;
export const ROLES = Object.keys(USUAL_FIELDS) as Role[];

/** One entry of a log, by the names above. */
export type Entry = Partial<Record<string, string>>;

/** Holds the log line in CloudWatch's own formats. */
export const MESSAGE = 'message';
/** A field may be nested in one of these, or be headed by its `$context` variable. */
const PARENTS = ['identity', 'authorizer', 'authorizer.claims', 'claims', 'request', 'http', 'custom', 'userContext'];
const MAX_DEPTH = 4;
const MAX_COLUMNS = 200;
const MAX_SPELLINGS = 10_000;

/** Knows which field of a log means what. */
export class Fields {
  readonly byRole: Readonly<Record<Role, readonly string[]>>;
  /** Each field's headings. */
  readonly headings: Record<string, string[]> = {};
  private readonly byHeading = new Map<string, string>();
  private readonly spellings = new Map<string, string | null>();

  constructor(readonly chosen: Partial<Record<Role, string>>) {
    const own = [...Object.values(chosen), MESSAGE, ...Object.values(USUAL_FIELDS).flat()];
    for (const parent of ['', ...PARENTS]) {
      for (const name of own) {
        for (const heading of [parent + name, `context${parent}${name}`]) this.addHeading(heading, name);
      }
    }
    const entries = ROLES.map((role) => {
      const names = chosen[role] === undefined ? USUAL_FIELDS[role] : [chosen[role]];
      return [role, [...new Set(names.map((name) => this.byHeading.get(plain(name))))]];
    });
    this.byRole = Object.fromEntries(entries);
  }

  /** Adds the known fields of a JSON object to an entry. */
  collect(object: object, entry: Entry, parent = '', depth = 0): Entry {
    for (const key in object) {
      const value: unknown = object[key as keyof object];
      const name = this.nameOf(parent + key);
      if (typeof value === 'object') {
        if (value !== null && depth < MAX_DEPTH)
          this.collect(value, entry, name === MESSAGE ? '' : parent + key, depth + 1);
      } else if (name !== null && value !== undefined) {
        const text = String(value).trim();
        // CloudWatch adds twins such as `@timestamp`, which may be empty.
        if (!hasValue(entry[name]) || (hasValue(text) && key[0] !== '@')) entry[name] = text;
      }
    }
    return entry;
  }

  /** The best field of the role that has a value in this entry. */
  fieldOf(entry: Entry, role: Role): string | undefined {
    return this.byRole[role].find((name) => hasValue(entry[name]));
  }

  valueOf(entry: Entry, role: Role): string | undefined {
    const name = this.fieldOf(entry, role);
    return name && entry[name];
  }

  /** Whether the entry has a field for the role, be it empty. */
  mentions(entry: Entry, role: Role): boolean {
    return this.byRole[role].some((name) => entry[name] !== undefined);
  }

  /** How many known fields a line names, if it is a header. */
  headingsIn(line: string): number {
    return line.split(/[,;\t|]/, MAX_COLUMNS).filter((cell) => this.byHeading.has(plain(cell))).length;
  }

  private addHeading(heading: string, name: string): void {
    if (this.byHeading.has(plain(heading))) return;
    const field = this.byHeading.get(plain(name)) ?? name;
    this.byHeading.set(plain(heading), field);
    this.headings[field] = [...(this.headings[field] ?? []), heading];
  }

  private nameOf(spelling: string): string | null {
    let name = this.spellings.get(spelling);
    if (name === undefined) {
      name = this.byHeading.get(plain(spelling)) ?? null;
      if (this.spellings.size < MAX_SPELLINGS) this.spellings.set(spelling, name);
    }
    return name;
  }
}

/** Reads `--field tenant=orgId`. */
export function chosenFields(assignments: readonly string[]): Partial<Record<Role, string>> {
  const entries = assignments.map((assignment) => {
    const [, role, name = ''] = /^(\w+)=(.*)$/.exec(assignment) ?? [];
    if (ROLES.includes(role as Role) && plain(name) !== '' && !(name in {})) return [role, name];
    throw new UsageError(
      `--field is ${quote(assignment)}. Write ROLE=NAME, with one of the roles ${ROLES.join(', ')}.`,
    );
  });
  return Object.fromEntries(entries);
}

/** API Gateway writes `-` for a variable that has no value. */
export function hasValue(text: string | undefined): text is string {
  return text !== undefined && text !== '' && text !== '-';
}

export type TenantField = 'tenant' | 'user' | 'key' | 'ip';

/** What a field that stands in for the tenant really names. */
export function sourceOf(field: string): TenantField {
  const among = (names: readonly string[]): boolean => names.some((name) => plain(name) === plain(field));
  return among(ADDRESSES) ? 'ip' : among(KEYS) ? 'key' : among(USERS) ? 'user' : 'tenant';
}

const MAX_ID_LENGTH = 256;
const CREDENTIAL_FIELD = /(key|token|authorization|secret|password|credential|cookie)s?$/i;
/** One of our keys, a JWT, an `Authorization` value, or a key that API Gateway generated. */
const CREDENTIAL_VALUE = /^(rlk_|eyJ|[Bb]earer |[Bb]asic |(?=.*[a-z])(?=.*[A-Z])[A-Za-z\d]{40}$)/;

/** An id that is safe to report. A credential becomes its key id, which is a digest, and so does an endless id. */
export function withoutCredential(value: string, field = ''): string {
  const hidden = value.length > MAX_ID_LENGTH || CREDENTIAL_FIELD.test(field) || CREDENTIAL_VALUE.test(value);
  return hidden ? keyIdOf(sha256(value)) : value;
}
