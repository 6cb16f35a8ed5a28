import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import { endpoint } from './engine';

type Item = Record<string, AttributeValue>;

/** Capacity units, as DynamoDB's documentation says that it counts them. */
export interface Units {
  written: number;
  read: number;
  /** The part of `read` that went to the controls. */
  controls: number;
}

interface Meter {
  readonly endpoint: string;
  /** What has been used since the last call. */
  take(): Units;
  close(): void;
}

/** Stands before DynamoDB Local, makes each call take `addedMs` longer, and counts the units of the items in it. */
export async function startMeter(addedMs: number): Promise<Meter> {
  let units: Units = { written: 0, read: 0, controls: 0 };
  const server = createServer(async (request, response) => {
    const body = await text(request);
    if (addedMs > 0) await sleep(addedMs);
    const names = ['authorization', 'content-type', 'x-amz-target'];
    const headers = Object.fromEntries(names.map((name) => [name, String(request.headers[name])]));
    const answer = await fetch(endpoint(), { method: 'POST', headers, body });
    const answerBody = await answer.text();
    const { Key, ConsistentRead }: { Key?: Item; ConsistentRead?: boolean } = JSON.parse(body);
    const { Item, Attributes }: { Item?: Item; Attributes?: Item } = JSON.parse(answerBody);
    const bytes = Math.max(1, bytesOf(Item ?? Attributes ?? {}));
    if (headers['x-amz-target']?.endsWith('.GetItem')) {
      const read = Math.ceil(bytes / 4096) * (ConsistentRead ? 1 : 0.5);
      units.read += read;
      if (Key?.pk?.S?.endsWith('controls')) units.controls += read;
    } else units.written += Math.ceil(bytes / 1024);
    // The SDK would take the difference from the virtual clock for skew, and repeat calls that failed their condition.
    response.sendDate = false;
    response.writeHead(answer.status, { 'content-type': 'application/x-amz-json-1.0' }).end(answerBody);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    take() {
      const taken = units;
      units = { written: 0, read: 0, controls: 0 };
      return taken;
    },
    close: () => void server.close(),
  };
}

/** A number takes a byte for two digits, and one more. Any other value is taken as its JSON, which errs upwards. */
function bytesOf(item: Item): number {
  const sizeOf = (value: AttributeValue): number =>
    value.N === undefined ? Buffer.byteLength(value.S ?? JSON.stringify(value)) : Math.ceil(value.N.length / 2) + 1;
  return Object.entries(item).reduce((sum, [name, value]) => sum + Buffer.byteLength(name) + sizeOf(value), 0);
}
