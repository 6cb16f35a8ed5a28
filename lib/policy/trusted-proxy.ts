import { isIP } from 'node:net';
import type { TrustedProxy } from '../../core/policy';
import { quote, wholeNumber } from '../../core/validate';
import { requireResolved, validHeader } from '../report';

/** A proxy in front of the API. It has to prove itself by `cidrs`, by a secret header, or by both. */
export interface TrustedProxyOptions {
  /**
   * The header to which the proxy appends its caller's address.
   *
   * `CloudFront-Viewer-Address` works too, if the origin request policy has CloudFront add it.
   *
   * @default "X-Forwarded-For"
   */
  readonly header?: string;

  /**
   * How many trusted proxies append to the header.
   *
   * @default 1
   */
  readonly hops?: number;

  /**
   * The address ranges from which the proxy connects.
   *
   * @default - any address
   */
  readonly cidrs?: string[];

  /**
   * The header in which the proxy sends its secret.
   *
   * @default - no secret
   */
  readonly secretHeader?: string;

  /**
   * The SHA-256 of the secret, in hexadecimal; never the secret itself. Give two while you rotate it.
   *
   * @default - no secret
   */
  readonly secretSha256?: string[];
}

export function trustedProxyPolicy(options: TrustedProxyOptions): TrustedProxy {
  const cidrs = options.cidrs?.length ? options.cidrs.map(validCidr) : undefined;
  const secret = secretOf(options);
  if (!cidrs && !secret) {
    throw new Error(
      'Any caller could pose as the "trustedProxy" and choose an address. Give its "cidrs", or "secretHeader" and "secretSha256".',
    );
  }
  return {
    header: validHeader('The "header" of "trustedProxy"', options.header ?? 'X-Forwarded-For'),
    hops: wholeNumber('The "hops" of "trustedProxy"', options.hops ?? 1, 1, 10),
    cidrs,
    secret,
  };
}

function secretOf({ secretHeader, secretSha256 = [] }: TrustedProxyOptions): TrustedProxy['secret'] {
  if (secretHeader === undefined && secretSha256.length === 0) return undefined;
  if (secretHeader === undefined || secretSha256.length === 0) {
    throw new Error('"trustedProxy" has only one of "secretHeader" and "secretSha256". Give both.');
  }
  if (!secretSha256.every((hash) => /^[0-9a-f]{64}$/i.test(hash))) {
    // The value is left out: it may be the secret itself.
    throw new Error(
      'A "secretSha256" of "trustedProxy" is not 64 hexadecimal digits. Use what `printf %s "$SECRET" | sha256sum` prints.',
    );
  }
  return {
    header: validHeader('The "secretHeader" of "trustedProxy"', secretHeader),
    sha256: secretSha256.map((hash) => hash.toLowerCase()),
  };
}

function validCidr(cidr: string): string {
  const [, address = '', bits] = /^([^/%]+)\/(\d+)$/.exec(requireResolved('A range of "trustedProxy"', cidr)) ?? [];
  const width = { 4: 32, 6: 128 }[isIP(address)] ?? 0;
  if (Number(bits) >= 1 && Number(bits) <= width) return cidr;
  throw new Error(
    `"trustedProxy" has the range ${quote(cidr)}. Write it like "203.0.113.0/24", and narrower than the whole internet.`,
  );
}
