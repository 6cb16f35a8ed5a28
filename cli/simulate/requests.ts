/** The longest log that is replayed. A request takes about 50 bytes of memory. */
const MAX_REQUESTS = 20_000_000;
/** Of tenants, and likewise of users, keys and addresses. */
const MAX_NAMES = 2_000_000;

export class TooLargeError extends Error {}

/** One text for each request, held as a number, since a log repeats its texts and may have millions of lines. */
export class Column {
  /** By id. Id 0 stands for no value. */
  readonly names: (string | undefined)[] = [undefined];
  private readonly ids = new Map<string, number>();
  private values = new Uint32Array(0);

  constructor(private readonly what: string) {}

  set(row: number, name: string | undefined): void {
    if (name === undefined) return;
    if (row >= this.values.length) this.values = grown(this.values, new Uint32Array(2 * row + 1024));
    this.values[row] = this.ids.get(name) ?? this.add(name);
  }

  id(row: number): number {
    return this.values[row] ?? 0;
  }

  name(row: number): string | undefined {
    return this.names[this.id(row)];
  }

  private add(name: string): number {
    if (this.names.length > MAX_NAMES) throw new TooLargeError(`more than ${MAX_NAMES} ${this.what}`);
    // A part of a string keeps the whole alive, here a whole block of the file.
    const copy = structuredClone(name);
    this.ids.set(copy, this.names.length);
    return this.names.push(copy) - 1;
  }
}

export interface LoggedCaller {
  readonly tenant?: string;
  readonly user?: string;
  readonly key?: string;
  readonly plan?: string;
}

/** A whole log in columns. It has to be in memory at once, because its lines may come in any order. */
export class Requests {
  length = 0;
  readonly tenants = new Column('tenants');
  readonly users = new Column('users');
  readonly keys = new Column('keys');
  readonly addresses = new Column('addresses');
  readonly plans = new Column('plans');
  private times = new Float64Array(0);
  private routes = new Uint32Array(0);

  /** `route` is an index into the router's routes. */
  add(time: number, route: number, address?: string, { tenant, user, key, plan }: LoggedCaller = {}): void {
    if (this.length >= MAX_REQUESTS) throw new TooLargeError(`more than ${MAX_REQUESTS} requests`);
    const row = this.length++;
    if (row >= this.times.length) {
      this.times = grown(this.times, new Float64Array(2 * row + 1024));
      this.routes = grown(this.routes, new Uint32Array(2 * row + 1024));
    }
    this.times[row] = time;
    this.routes[row] = route;
    this.tenants.set(row, tenant);
    this.users.set(row, user);
    this.keys.set(row, key);
    this.addresses.set(row, address);
    this.plans.set(row, plan);
  }

  time(row: number): number {
    return this.times[row] as number;
  }

  route(row: number): number {
    return this.routes[row] as number;
  }

  /** The rows by time. Those of the same instant keep the log's order. */
  inOrder(): Uint32Array {
    const rows = new Uint32Array(this.length).map((_, row) => row);
    return rows.sort((a, b) => this.time(a) - this.time(b) || a - b);
  }
}

function grown<T extends Uint32Array | Float64Array>(old: T, larger: T): T {
  larger.set(old);
  return larger;
}
