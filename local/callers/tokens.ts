import { createSecretKey, randomBytes } from 'node:crypto';
import { createLocalJWKSet, decodeJwt, decodeProtectedHeader, type JWTPayload, jwtVerify, SignJWT } from 'jose';
import type { AuthorizerDefinition, MethodDefinition } from '../api/api-definition';
import { isLoopbackUrl, sendToLoopback } from '../loopback-http';
import { mapValues, type StringMap, toList } from '../values';

interface VerifiedToken {
  /** Every value is text, as API Gateway passes them on. */
  readonly claims: StringMap;
  readonly scopes: readonly string[];
}

const LOCAL_KEY_ID = 'local-gateway';
const LIFETIME_SECONDS = 3600;
const FETCH_TIMEOUT_MS = 1500;

/**
 * Checks tokens as a JWT or Cognito authorizer does. No real issuer can be reached, so it signs tokens in the name of any.
 * An issuer on loopback may also sign its own.
 */
export class Tokens {
  private readonly key = createSecretKey(randomBytes(32));
  private readonly authorizers: readonly AuthorizerDefinition[];

  constructor(
    methods: readonly MethodDefinition[],
    private readonly clock: () => number,
  ) {
    this.authorizers = methods.flatMap(({ authorizer }) =>
      authorizer && issuersOf(authorizer).length > 0 ? authorizer : [],
    );
  }

  /** The issuer and the audience default to those of the API's first authorizer that takes tokens. */
  sign(claims: Readonly<Record<string, unknown>>): Promise<string> {
    const authorizer =
      this.authorizers.find((own) => issuersOf(own).includes(String(claims.iss))) ?? this.authorizers[0];
    if (!authorizer) throw new Error("The API has no JWT or Cognito authorizer of API Gateway's own to take a token.");
    const iat = Math.floor(this.clock() / 1000);
    const usual = {
      ...{
        iss: issuersOf(authorizer)[0],
        aud: authorizer.JwtConfiguration?.Audience?.[0],
        iat,
        exp: iat + LIFETIME_SECONDS,
      },
      ...(authorizer.ProviderARNs && { token_use: claims.scope === undefined ? 'id' : 'access' }),
    };
    return new SignJWT({ ...usual, ...claims }).setProtectedHeader({ alg: 'HS256', kid: LOCAL_KEY_ID }).sign(this.key);
  }

  /** Gives undefined for a token that the authorizer would refuse. */
  async verify(authorizer: AuthorizerDefinition, text = ''): Promise<VerifiedToken | undefined> {
    const token = text.replace(/^Bearer +/i, '');
    const payload = await this.payloadOf(token, issuersOf(authorizer)).catch(() => undefined);
    const audiences = authorizer.JwtConfiguration?.Audience;
    const isMeant = toList(payload?.aud ?? payload?.client_id).some((own) => audiences?.includes(String(own)));
    if (!payload || (audiences && !isMeant)) return undefined;
    const asText = (value: unknown): string => {
      if (!Array.isArray(value)) return typeof value === 'object' ? JSON.stringify(value) : String(value);
      return audiences ? `[${value.join(' ')}]` : value.join();
    };
    const scopes = toList(payload.scope ?? payload.scp).flatMap((own) => String(own).split(' '));
    return { claims: mapValues(payload, asText), scopes };
  }

  private async payloadOf(token: string, issuer: string[]): Promise<JWTPayload> {
    const options = { issuer, currentDate: new Date(this.clock()), requiredClaims: ['exp'] };
    if (decodeProtectedHeader(token).kid === LOCAL_KEY_ID) return (await jwtVerify(token, this.key, options)).payload;
    const own = issuer.find((url) => url === decodeJwt(token).iss && isLoopbackUrl(url));
    if (own === undefined) throw new Error('No key of this issuer is at hand.');
    const { jwks_uri } = await fetchJson(`${own.replace(/\/$/, '')}/.well-known/openid-configuration`);
    const keys = createLocalJWKSet(await fetchJson(jwks_uri));
    return (await jwtVerify(token, keys, { ...options, algorithms: ['RS256', 'RS384', 'RS512'] })).payload;
  }
}

function issuersOf({ JwtConfiguration, ProviderARNs = [] }: AuthorizerDefinition): string[] {
  const ofPools = ProviderARNs.map(
    (arn) => `https://cognito-idp.${arn.split(':')[3]}.amazonaws.com/${arn.split('/')[1]}`,
  );
  return JwtConfiguration ? [JwtConfiguration.Issuer] : ofPools;
}

async function fetchJson(url: string): Promise<{ jwks_uri: string; keys: [] }> {
  const signal = AbortSignal.timeout(FETCH_TIMEOUT_MS);
  return JSON.parse((await sendToLoopback(url, { method: 'GET', headers: [], body: '', signal })).body.toString());
}
