import type { Readable } from 'node:stream';
import { DynamoDBClient, UpdateItemCommand } from '@aws-sdk/client-dynamodb';
import { getEndpointFromInstructions } from '@smithy/core/endpoints';
import { HttpRequest, type HttpResponse } from '@smithy/core/protocols';
import { sign } from 'aws4';
import { LINGER_MS, type Post, SIGNATURE_REFUSED, shortcuts } from './send-once';

interface Target extends Readonly<Record<'region' | 'protocol' | 'host' | 'hostname' | 'path', string>> {
  readonly port: number | undefined;
}

type Failure = Partial<Record<'__type' | 'message' | 'Message', string>>;

/**
 * A client for the functions that we deploy. The SDK finds the endpoint and the credentials, and keeps the connections.
 * A decision's calls skip its pipeline, which takes as much CPU as the decision: their input is the wire format already.
 */
export function leanClient(timeoutMs: number): DynamoDBClient {
  // These calls have no abort signal, so the timeout closes hung connections.
  const requestHandler = { requestTimeout: timeoutMs + LINGER_MS, throwOnRequestTimeout: true };
  const client = new DynamoDBClient({ requestHandler });
  shortcuts.set(client, poster(client));
  return client;
}

function poster({ config }: DynamoDBClient): Post {
  const targets = new Map<string | undefined, Target>();
  let clockOffsetMs = 0;
  return async (operation, input) => {
    const target = targets.get(input.TableName) ?? (await targetOf(input, config));
    targets.set(input.TableName, target);
    const { region, protocol, host, hostname, port, path } = target;
    const [method, body] = ['POST', JSON.stringify(input)];
    const credentials = await config.credentials();
    const unsigned = {
      'Content-Type': 'application/x-amz-json-1.0',
      'X-Amz-Target': `DynamoDB_20120810.${operation}`,
      'X-Amz-Date': new Date(Date.now() + clockOffsetMs).toISOString().replace(/[:-]|\.\d+/g, ''),
    };
    const signed = sign({ service: 'dynamodb', region, method, host, path, headers: unsigned, body }, credentials);
    const headers = signed.headers as Record<string, string>;
    const request = new HttpRequest({ protocol, hostname, port, method, path, headers, body });
    const { response }: { response: HttpResponse } = await config.requestHandler.handle(request);
    try {
      return outputOf(response.statusCode, await textOf(response.body));
    } catch (error) {
      const serverTime = Date.parse(response.headers.date ?? '');
      const clockSkewCorrected = SIGNATURE_REFUSED.test((error as Error).name) && serverTime > 0;
      if (clockSkewCorrected) clockOffsetMs = serverTime - Date.now();
      throw Object.assign(error as Error, { $metadata: { httpStatusCode: response.statusCode, clockSkewCorrected } });
    }
  };
}

async function targetOf(input: { TableName?: string }, config: DynamoDBClient['config']): Promise<Target> {
  const { url } = await getEndpointFromInstructions(input, UpdateItemCommand, config);
  const { protocol, host, hostname } = url;
  const [port, path] = [Number(url.port) || undefined, url.pathname.replace(/\/?$/, '/')];
  return { region: await config.region(), protocol, host, hostname, port, path };
}

/** Throws what the service says is wrong, under the name that the SDK gives it. */
function outputOf(statusCode: number, text: string): unknown {
  if (statusCode < 300) return JSON.parse(text);
  // A gateway in between may answer with a page.
  const failure: Failure = text.startsWith('{') ? JSON.parse(text) : {};
  const { __type = `HTTP ${statusCode}`, message, Message, ...details } = failure;
  throw Object.assign(new Error(message ?? Message), details, { name: __type.split('#').at(-1) });
}

/** By events, since piping or iterating the stream adds a twentieth to a request's CPU. */
function textOf(body: Readable): Promise<string> {
  return new Promise((resolve, reject) => {
    const parts: string[] = [];
    body.setEncoding('utf8').on('error', reject);
    body.on('data', (part: string) => parts.push(part)).on('end', () => resolve(parts.join('')));
  });
}
