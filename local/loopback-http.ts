import { once } from 'node:events';
import { type IncomingMessage, type OutgoingHttpHeaders, request, type Server, type ServerResponse } from 'node:http';
import { type AddressInfo, isIPv4 } from 'node:net';
import { buffer } from 'node:stream/consumers';

export type HeaderList = (readonly [name: string, value: string])[];

export interface Reply {
  readonly status: number;
  readonly headers: HeaderList;
  readonly body: string | Buffer;
}

interface Outgoing {
  readonly method: string;
  readonly headers: HeaderList;
  readonly body: string | Buffer;
  readonly signal: AbortSignal;
}

/** These describe one connection, so each hop sets its own. */
const CONNECTION_HEADERS = /^(connection|content-length|expect|host|keep-alive|transfer-encoding|upgrade)$/i;

export function isLoopbackUrl(text: string): boolean {
  if (!URL.canParse(text)) return false;
  const { protocol, hostname } = new URL(text);
  const isLoopback = ['localhost', '[::1]'].includes(hostname) || (isIPv4(hostname) && hostname.startsWith('127.'));
  return protocol === 'http:' && isLoopback;
}

export function requireLoopbackUrl(option: string, url: string): string {
  if (isLoopbackUrl(url)) return url;
  const shown = url.replace(/\/\/[^/]*@/, '//');
  throw new Error(`${option} is "${shown}", which is not a loopback HTTP URL. Use one like http://127.0.0.1:8000.`);
}

export async function listen(server: Server, port: number): Promise<string> {
  try {
    await once(server.listen(port, '127.0.0.1'), 'listening');
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw cause;
    throw new Error(`Port ${port} is in use. Stop what is listening there, or choose another port.`, { cause });
  }
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

export function closeServer(server: Server): Promise<void> {
  return new Promise((resolve) => {
    server.close(() => resolve());
    server.closeAllConnections();
  });
}

/** Gives undefined for a body over the limit. The rest is read and dropped, so that the sender can be answered. */
export async function readBody(message: IncomingMessage, maxBytes: number): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of message as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes <= maxBytes) chunks.push(chunk);
  }
  return bytes <= maxBytes ? Buffer.concat(chunks) : undefined;
}

export function headersOf({ rawHeaders }: IncomingMessage): HeaderList {
  return rawHeaders.flatMap((name, index) => (index % 2 ? [] : [[name, rawHeaders[index + 1] ?? ''] as const]));
}

/** The last value wins, as in API Gateway's single-value maps. */
export function headerValue(headers: HeaderList, name: string): string | undefined {
  return headers.findLast(([candidate]) => candidate.toLowerCase() === name.toLowerCase())?.[1];
}

export function withoutHeaders(headers: HeaderList, names: readonly string[]): HeaderList {
  const dropped = new Set(names.map((name) => name.toLowerCase()));
  return headers.filter(([name]) => !dropped.has(name.toLowerCase()));
}

export function overrideHeaders(headers: HeaderList, overrides: HeaderList): HeaderList {
  const names = overrides.map(([name]) => name);
  return [...withoutHeaders(headers, names), ...overrides];
}

export function jsonReply(status: number, body: unknown, headers: HeaderList = []): Reply {
  return { status, headers: [['Content-Type', 'application/json'], ...headers], body: JSON.stringify(body) };
}

function outgoingHeaders(headers: HeaderList): OutgoingHttpHeaders {
  const byName = new Map<string, [name: string, values: string[]]>();
  for (const [name, value] of headers) {
    if (CONNECTION_HEADERS.test(name)) continue;
    const entry = byName.get(name.toLowerCase()) ?? [name, []];
    entry[1].push(value);
    byName.set(name.toLowerCase(), entry);
  }
  return Object.fromEntries(byName.values());
}

/** Throws, having sent nothing, if a header is not valid HTTP. */
export function writeReply(response: ServerResponse, reply: Reply): void {
  for (const name of response.getHeaderNames()) response.removeHeader(name);
  for (const [name, values] of Object.entries(outgoingHeaders(reply.headers))) response.setHeader(name, values ?? []);
  response.statusCode = reply.status;
  response.end(reply.body);
}

/** The only way out of the gateway. It follows no redirect and uses no proxy, so nothing leaves this machine. */
export async function sendToLoopback(url: string, { method, headers, body, signal }: Outgoing): Promise<Reply> {
  const length = Buffer.byteLength(body);
  const options = { method, signal, headers: { ...outgoingHeaders(headers), 'Content-Length': length } };
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    request(requireLoopbackUrl('The target', url), options, resolve).on('error', reject).end(body);
  });
  return { status: response.statusCode ?? 502, headers: headersOf(response), body: await buffer(response) };
}
