import { type Figures, readFigures } from '../../client/limit-headers';
import { parseJson } from '../../core/json';
import { messageOf } from '../../local/errors';

export interface Target {
  readonly url: URL;
  readonly key: string;
  /** The header that carries the key. */
  readonly header: string;
  readonly origin?: string;
  /** Whether the user says that the route is behind the proxy. */
  readonly proxy?: boolean;
}

export interface ProbeReply {
  readonly status: number;
  readonly headers: Headers;
  /** Read only for errors, since a success holds the customer's data. */
  readonly body: string;
  readonly figures?: Figures;
  /** The limit's window, rounded up, if a policy header gives it. */
  readonly windowSeconds?: number;
}

const REQUEST_TIMEOUT_MS = 15_000;
const MAX_BODY_BYTES = 65_536;

/** Sends requests to one URL, and counts those that carry the key. It never follows a redirect. */
export class Probe {
  /** Every answer to a request with the key. */
  readonly answers: ProbeReply[] = [];
  spent = 0;

  constructor(private readonly target: Target) {}

  async withKey(url: URL = this.target.url): Promise<ProbeReply> {
    this.spent++;
    const answer = await this.send(url, 'GET', { [this.target.header]: this.target.key });
    this.answers.push(answer);
    return answer;
  }

  withoutKey(): Promise<ProbeReply> {
    return this.send(this.target.url, 'GET', {});
  }

  withWrongKey(): Promise<ProbeReply> {
    return this.send(this.target.url, 'GET', { [this.target.header]: 'cdk-rate-limiter-verify-not-a-key' });
  }

  preflight(): Promise<ProbeReply> {
    return this.send(this.target.url, 'OPTIONS', {
      'Access-Control-Request-Method': 'GET',
      'Access-Control-Request-Headers': this.target.header,
    });
  }

  private async send(url: URL, method: string, given: Record<string, string>): Promise<ProbeReply> {
    const { origin } = this.target;
    try {
      const response = await fetch(url, {
        method,
        headers: { ...given, ...(origin !== undefined && { Origin: origin }), 'User-Agent': 'cdk-rate-limiter verify' },
        redirect: 'manual',
        signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
      });
      const { status, headers } = response;
      const window = /;\s*w=(\d+)/.exec(headers.get('RateLimit-Policy') ?? '')?.[1];
      const body = await errorBodyOf(response);
      return { status, headers, body, figures: readFigures(headers), windowSeconds: window ? +window : undefined };
    } catch (error) {
      throw new Error(`${url.origin} did not answer: ${messageOf((error as Error).cause ?? error)}`);
    }
  }
}

export function succeeded({ status }: ProbeReply): boolean {
  return status >= 200 && status < 300;
}

/** The `error` object of the limiter's default body. Empty for any other body. */
export function errorOf({ body }: ProbeReply): { readonly limit?: unknown; readonly retry_after_seconds?: unknown } {
  return Object((parseJson(body) as { error?: unknown } | null | undefined)?.error);
}

/** A 429 from a stage throttle, a usage plan or WAF, which says nothing about the key's limits. */
export function isNativeRefusal(answer: ProbeReply): boolean {
  const isUnmapped =
    /^\{"message": ?"(Too Many Requests|Limit Exceeded)"\}$/.test(answer.body.trim()) && !answer.figures;
  return answer.status === 429 && (isUnmapped || ['gateway', 'waf'].includes(String(errorOf(answer).limit)));
}

/** Only an HTTP API sends this header, and only the proxy limits one. */
export function isBehindProxy({ proxy }: Target, { headers }: ProbeReply): boolean {
  return proxy === true || headers.has('apigw-requestid');
}

/** A Deny that is not remapped arrives as 403. */
export function isRefusal(answer: ProbeReply): boolean {
  return answer.status === 403 || (answer.status === 429 && !isNativeRefusal(answer));
}

async function errorBodyOf({ status, body }: Response): Promise<string> {
  if (status < 400 || body === null) {
    await body?.cancel();
    return '';
  }
  let bytes = Buffer.alloc(0);
  for await (const chunk of body) {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.length > MAX_BODY_BYTES) break;
  }
  return bytes.toString();
}
