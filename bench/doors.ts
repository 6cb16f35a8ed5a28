import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { PRICES } from '../cli/simulate/bill';
import { ASSUMED_DURATION_MS } from '../cli/simulate/simulate';
import { USED_HEADER } from '../core/http/used-header';
import { TenantAdmin } from '../runtime';
import { benchTable } from './engine';
import { stage, startInstance } from './instance';
import { startTable } from './report';

const [ROUTES, TENANTS, WARM_UP] = [30, 1, 2000];
/** The slow backend gets few calls, since they run one after another. */
const BACKENDS = [
  { ms: 50, calls: 300 },
  { ms: 10_000, calls: 9 },
];
const DOORS = [
  { name: 'Authorizer', door: 'authorizer', memoryMb: 512, writes: 1 },
  { name: 'Proxy', door: 'proxy', memoryMb: 256, writes: 1 },
  { name: 'Proxy, with a settlement', door: 'proxy', memoryMb: 256, writes: 2, used: '1' },
] as const;

/** What each door adds to a request: the shipped bundles, before a backend on loopback that only waits. */
export async function compareDoors(): Promise<void> {
  const table = await benchTable();
  const scratch = mkdtempSync(join(tmpdir(), 'bench-'));
  const lambda = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    const { ms, used } = JSON.parse(((await json(request)) as { body: string }).body);
    if (ms > 0) await sleep(ms);
    response.end(JSON.stringify({ statusCode: 200, headers: { [USED_HEADER]: used }, body: '{}' }));
  });
  await once(lambda.listen(0, '127.0.0.1'), 'listening');
  const endpoint = `http://127.0.0.1:${(lambda.address() as AddressInfo).port}`;
  try {
    await new TenantAdmin(table).issueKey({ tenantId: 'tenant-0', key: 'benchmark-api-key-0' });
    const row = startTable(
      'What a door adds to a request',
      'Backend',
      'Door',
      'Time, ms',
      'CPU, ms',
      'Dollars for a million',
    );
    for (const { ms, calls } of BACKENDS) {
      for (const { name, door, memoryMb, writes, ...more } of DOORS) {
        const backend = door === 'proxy' ? { endpoint, ms, ...more } : undefined;
        // The authorizer has ended before the backend begins, so that time does not bear on it.
        const run = {
          bundle: stage(scratch, ROUTES, { door }),
          routes: ROUTES,
          tenants: TENANTS,
          warmUp: WARM_UP,
          backend,
        };
        const instance = await startInstance(run, table.tableName);
        const { wallMs, cpuMicros } = await instance.serve(backend ? calls : WARM_UP).finally(instance.stop);
        const billedMs = writes * ASSUMED_DURATION_MS + (backend?.ms ?? 0);
        const dollars =
          PRICES.invocations + writes * PRICES.writeUnits + (memoryMb / 1024) * (billedMs / 1000) * PRICES.armGbSeconds;
        row(
          `${ms} ms`,
          name,
          (wallMs - (backend?.ms ?? 0)).toFixed(1),
          (cpuMicros / 1000).toFixed(1),
          dollars.toFixed(2),
        );
      }
    }
  } finally {
    lambda.close();
    rmSync(scratch, { recursive: true });
    await table.drop();
  }
}
