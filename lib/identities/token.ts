import { Token } from 'aws-cdk-lib';
import type { TokenClaims } from '../../core/policy';
import { isSafeKeySource } from '../../core/policy/key-source';
import { checkFlags, quote } from '../../core/validate';
import type { ExistingAuthorizer } from '../inventory/api-method';
import { failOn, listOf, notEmpty, requireResolved, validHeader } from '../report';
import { headerOf, type IdentityDefinition, sameSet, validTenantPrefix } from './definition';
import { uncheckedClaimProblems } from './writable-claims';

/**
 * What `Identity.jwt()` and `Identity.cognito()` have in common.
 *
 * A token must be signed with a private key, as with RS256, PS256, ES256 or EdDSA. `exp` is required and exact, and
 * `nbf` may be 30 seconds ahead. Cognito's access tokens carry no custom attributes unless a trigger adds them.
 *
 * - Signing keys are fetched again after 15 minutes, so a withdrawn one stops working.
 * - A token that names an unknown key has them fetched at once, up to five times and then once every two seconds.
 *   Beyond that it gets 503, counted as `UnknownSigningKey`.
 * - While the issuer is down, its keys are kept for a day. An instance without keys answers 503.
 */
export interface TokenIdentityOptions {
  /**
   * The request header that carries the token, with or without `Bearer`.
   *
   * @default - the header of the Cognito authorizer that this takes over from, else "Authorization"
   */
  readonly header?: string;

  /**
   * The claim that names the tenant. Users must not be able to set it, or they could act as another tenant.
   *
   * @default "sub"
   */
  readonly tenantClaim?: string;

  /**
   * Put before each tenant id, such as `sso:`, so that no other identity's caller can be taken for these tenants.
   * Records, counters and backends all see the id with its prefix.
   *
   * @default - none
   */
  readonly tenantPrefix?: string;

  /**
   * Confirm that users cannot set the attribute that `tenantClaim` or `planClaim` names, where synth cannot check it.
   *
   * @default false - a profile or `custom:` attribute of a provider outside the app is an error
   */
  readonly claimsAreReadOnly?: boolean;

  /**
   * The claim that names the user.
   *
   * @default "sub"
   */
  readonly userClaim?: string;

  /**
   * The claim that names the plan, for tenants whose record names none. Users must not be able to set it.
   *
   * @default - the plan comes from the tenant's record, else `defaultPlan`
   */
  readonly planClaim?: string;

  /**
   * Where the signing keys are published. It must be HTTPS, except on the loopback address.
   *
   * @default - as the issuer's OpenID configuration says, else `/.well-known/jwks.json` under the issuer
   */
  readonly jwksUri?: string;
}

/** Options for `Identity.jwt()`. */
export interface JwtIdentityOptions extends TokenIdentityOptions {
  /**
   * The exact value of the `iss` claim, which for Auth0 ends in a slash.
   *
   * @default - on an HTTP API, that of the routes' JWT authorizer; else it is required
   */
  readonly issuer?: string;

  /**
   * The values of the `aud` claim to accept.
   *
   * @default - on an HTTP API, those of each route's JWT authorizer; else it is required
   */
  readonly audience?: string[];
}

export function jwtIdentity(options: JwtIdentityOptions): IdentityDefinition {
  const { audience, jwksUri } = options;
  const validIssuer = (issuer = ''): string => notEmpty('The "issuer" of Identity.jwt()', issuer);
  const validAudiences = (audiences: readonly string[] = []): readonly string[] =>
    notEmpty('The "audience" of Identity.jwt()', requireResolved('The "audience" list', audiences));
  if (options.issuer !== undefined) validIssuer(options.issuer);
  for (const own of audience ? validAudiences(audience) : []) notEmpty('An "audience" of Identity.jwt()', own);
  const keySource = jwksUri ?? options.issuer;
  if (keySource !== undefined) validJwksUri(keySource);
  const claims = tokenClaims(options);
  failOn(uncheckedClaimProblems(claims, options));
  return {
    kind: 'jwt',
    bind: ({ existing, kept, takesOver, reader }) => {
      const model = existing.find(({ type }) => type === 'COGNITO_USER_POOLS');
      const issuer = takesOver ? validIssuer(options.issuer) : (options.issuer ?? '');
      const audiences = takesOver ? validAudiences(audience) : (audience ?? []);
      const trusted = reader.text(issuer) || (kept.find((own) => own.issuer)?.issuer ?? '');
      return {
        policy: { kind: 'jwt', issuer, audiences, jwksUri, ...tokenClaims(options, model && headerOf(model)) },
        sources: [`${trusted} ${claims.tenantClaim}`],
        lacks: ({ authorizer }) =>
          missingJwtCheck(
            authorizer,
            trusted,
            audience?.map((own) => reader.text(own)),
          ),
      };
    },
  };
}

function missingJwtCheck(
  authorizer: ExistingAuthorizer | undefined,
  issuer: string,
  audiences: readonly string[] | undefined,
): string | undefined {
  if (authorizer?.declaredType === 'JWT') return undefined;
  if (authorizer?.type !== 'JWT')
    return "a JWT authorizer (of an HTTP API; on a REST API, the limiter's own authorizer checks JWTs)";
  if (authorizer.issuer !== issuer) return `a JWT authorizer for the issuer ${quote(issuer)}`;
  const fits = audiences === undefined || sameSet(audiences, authorizer.audiences ?? []);
  return fits ? undefined : `a JWT authorizer for just the audience ${listOf(audiences)}`;
}

export function tokenClaims(options: TokenIdentityOptions, defaultHeader = 'Authorization'): TokenClaims {
  const claim = (name: string, value: string): string => notEmpty(name, requireResolved(name, value));
  checkFlags({ claimsAreReadOnly: options.claimsAreReadOnly });
  return {
    tenantPrefix: validTenantPrefix(options.tenantPrefix),
    header: validHeader('The "header" of a token identity', options.header ?? defaultHeader),
    tenantClaim: claim('"tenantClaim"', options.tenantClaim ?? 'sub'),
    userClaim: claim('"userClaim"', options.userClaim ?? 'sub'),
    planClaim: options.planClaim === undefined ? undefined : claim('"planClaim"', options.planClaim),
  };
}

export function validJwksUri(uri: string): string {
  if (Token.isUnresolved(uri) && !/^http:/i.test(uri)) return uri;
  if (isSafeKeySource(uri)) return uri;
  throw new Error(
    `The signing keys would be fetched from ${quote(uri)}, where they could be forged. Set "jwksUri" to an https:// URL.`,
  );
}
