import type { APIGatewayRequestAuthorizerEvent } from 'aws-lambda';
import type { MethodPolicy } from '../../core/policy';
import type { Deadline } from '../limiter/deadline';

export type AuthorizerEvent = APIGatewayRequestAuthorizerEvent;
export type ContextValue = string | number | boolean;

/** A verified token's claims. */
export interface Claims {
  /** As the issuer wrote them. */
  readonly json: string;
  readonly values: Readonly<Record<string, unknown>>;
}

export interface Principal {
  readonly principalId?: string;
  /** Absent for an anonymous caller. Empty if the middleware's `caller` named none. */
  readonly tenantId?: string;
  readonly userId?: string;
  readonly keyId?: string;
  /** The plan that the credential claims. The tenant's record comes first. */
  readonly plan?: string;
  /** The claim or context key that a valid credential lacks, so that it names no tenant or no user. */
  readonly lacks?: string;
  /** Set if the table is what authenticates. The tenant's record is then part of the credential, and never fails open. */
  readonly isFromTable?: boolean;
  readonly claims?: Claims;
  /** The context of the user's own authorizer, which is passed on to the backend. */
  readonly context?: Readonly<Record<string, ContextValue>>;
  readonly usageIdentifierKey?: string;
}

interface Credentials {
  readonly event: AuthorizerEvent;
  readonly method: MethodPolicy;
  readonly deadline: Deadline;
  /** Is told who the caller was last time, while the credential is being checked again. */
  readonly expect?: (caller: Principal) => void;
}

/** Rejects with `Unauthenticated` for a bad credential, and with anything else if it could not be checked. */
export type Authenticate = (credentials: Credentials) => Promise<Principal>;

/** Its message is logged, so it says what was wrong and never quotes the credential. */
export class Unauthenticated extends Error {}

/** A token names a key that may be new, and the issuer cannot be asked now. Anyone can cause this, so it is no alarm. */
export class UnknownSigningKey extends Error {}

/** All values of a header, whose name is given in lower case. API Gateway keeps the caller's spelling. */
export function headerValues(event: AuthorizerEvent, name: string): string[] {
  const find = (headers: Record<string, string | string[] | undefined> | null | undefined): string[] =>
    Object.keys(headers ?? {}).flatMap((sent) => (sent.toLowerCase() === name ? (headers?.[sent] ?? []) : []));
  const values = find(event.multiValueHeaders);
  return values.length > 0 ? values : find(event.headers);
}

/** Refuses a header sent with several values, since the backend might trust another one than the one checked. */
export function credentialIn(event: AuthorizerEvent, name: string): string {
  const [value, ...others] = headerValues(event, name);
  if (!value) throw new Unauthenticated(`no ${name} header`);
  if (others.some((other) => other !== value)) throw new Unauthenticated(`several ${name} headers`);
  return value;
}

/** The credential in a header, with or without `Bearer` before it. */
export function bearerCredentialIn(event: AuthorizerEvent, name: string): string {
  return credentialIn(event, name).replace(/^Bearer +/i, '');
}
