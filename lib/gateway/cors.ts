import type { IConstruct } from 'constructs';
import { EXPOSE } from '../../core/http/add-headers';
import type { CorsSettings } from '../../core/http/cors';
import { checkCorsOrigins } from '../../core/http/header-settings';
import { isPreflight } from '../inventory/api-method';
import type { Inventory } from '../inventory/inventory';
import { warn } from '../report';

export type Headers = Readonly<Record<string, string>>;

export const ALLOW_ORIGIN = 'Access-Control-Allow-Origin';
export const ALLOW_CREDENTIALS = 'Access-Control-Allow-Credentials';

export interface Cors {
  /** Absent where there are several, and the request's own is echoed. */
  readonly origin?: string;
  readonly credentials: boolean;
  /** Whether the user asked for this, so that it prevails over what their own responses say. */
  readonly explicit: boolean;
}

export function corsOf(scope: IConstruct, inventory: Inventory, props: CorsSettings): Cors | undefined {
  const { corsOrigins, corsAllowCredentials } = props;
  if (corsOrigins?.length === 0) return undefined;
  const inherited = rootPreflight(inventory);
  checkCorsOrigins(corsOrigins ?? (inherited?.origin === '*' ? ['*'] : []), corsAllowCredentials);
  const base = corsOrigins ? { origin: onlyOrigin(corsOrigins) } : inherited;
  if (!base) {
    if (inventory.methods.some(isPreflight)) {
      warn(
        scope,
        'corsOrigins',
        'The API answers preflights, but its root resource names no origin, so browsers may hide 401, 429 and 503 from scripts. Set "corsOrigins".',
      );
    }
    return undefined;
  }
  const oneOrigin = base.origin !== undefined && base.origin !== '*';
  return {
    origin: base.origin,
    credentials: corsAllowCredentials ?? (oneOrigin && inherited?.credentials === true),
    explicit: corsOrigins !== undefined || corsAllowCredentials !== undefined,
  };
}

/** The headers of a gateway response, as mapping expressions. */
export function corsHeaders({ origin, credentials }: Cors): Headers {
  return {
    [ALLOW_ORIGIN]: origin === undefined ? 'method.request.header.Origin' : `'${origin}'`,
    ...(origin === undefined && { Vary: "'Origin'" }),
    ...(credentials && { [ALLOW_CREDENTIALS]: "'true'" }),
  };
}

/** The key under which `headers` has the header, whatever its case. */
export function findHeader(headers: Headers, name: string): string | undefined {
  return Object.keys(headers).find((key) => key.toLowerCase() === name.toLowerCase());
}

/** The one header that adds `names` to those that `headers` exposes; none if the existing list is not a literal. */
export function exposing(headers: Headers, names: readonly string[]): Headers {
  const key = findHeader(headers, EXPOSE) ?? EXPOSE;
  const listed = literal(headers[key] ?? "''");
  if (listed === undefined || names.length === 0) return {};
  const all = [...listed.split(',').map((name) => name.trim()), ...names].filter((name) => name !== '');
  return { [key]: `'${[...new Set(all)].join(',')}'` };
}

function literal(expression: string | undefined): string | undefined {
  return /^'(.*)'$/.exec(expression ?? '')?.[1];
}

function onlyOrigin(origins: readonly string[]): string | undefined {
  if (origins.includes('*')) return '*';
  return new Set(origins).size === 1 ? origins[0] : undefined;
}

function rootPreflight({ methods, reader }: Inventory): Omit<Cors, 'explicit'> | undefined {
  const preflight = methods.find((method) => method.path === '/' && isPreflight(method));
  for (const { headers, templates } of preflight?.definition?.integration.responses ?? []) {
    const value = (name: string): string | undefined => literal(headers[findHeader(headers, name) ?? name]);
    const first = value(ALLOW_ORIGIN);
    if (first === undefined) continue;
    // CDK maps the first origin, and chooses among the others in a template.
    const several = Object.values(templates).some((template) => template.includes(ALLOW_ORIGIN));
    return { origin: several ? undefined : reader.restore(first), credentials: value(ALLOW_CREDENTIALS) === 'true' };
  }
  return undefined;
}
