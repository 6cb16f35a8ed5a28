import { once } from 'node:events';
import { createServer } from 'node:http';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { delegate } from '../../engine/identities/delegate';
import { leanClient } from '../../engine/stores/dynamodb/lean-client';
import { DynamoDbStore, tokenBucket } from '../../runtime';
import { startDynamoDb } from '../support/dynamodb';
import { startFaultProxy } from '../support/fault-proxy';
import { fleet, race } from '../support/fleet';

let db;
let proxy;
let now;
beforeAll(async () => {
  db = await startDynamoDb();
  proxy = await startFaultProxy(db.endpoint, { idleLimitMs: 60_000 });
});
afterAll(() => Promise.all([proxy.stop(), db.stop()]));

// As in a frozen instance, the time of day moves on and no timer fires.
beforeEach(() => {
  now = Date.now();
  jest.spyOn(Date, 'now').mockImplementation(() => now);
  jest.replaceProperty(process, 'env', { ...process.env, AWS_ENDPOINT_URL: proxy.endpoint });
});
afterEach(() => jest.restoreAllMocks());

const limits = { burst: tokenBucket({ capacity: 100, refill: 1, intervalMs: 3_600_000 }) };

describe.each([
  ["the authorizer's client", () => leanClient(100_000)],
  ["a user's client", () => new DynamoDBClient({})],
])('%s', (_name, newClient) => {
  const newFleet = () => fleet(new DynamoDbStore({ client: newClient(), tableName: db.tableName }));

  test('charges once after each freeze in which its connection was lost', async () => {
    const { key, warm } = newFleet();
    for (const remaining of [99, 98, 97]) {
      expect(await warm.consume({ key, limits })).toMatchObject({ allowed: true, remaining });
      now += 60_000;
    }
  });

  test('keeps one connection while it is in use', async () => {
    const { key, warm } = newFleet();
    const before = proxy.connections;
    for (let i = 0; i < 10; i++, now += 19_000) await warm.consume({ key, limits });
    expect(proxy.connections - before).toBe(1);
  });

  test('does not return to the spare connections of an earlier burst', async () => {
    const { key, warm, many } = newFleet();
    await race(many(5), { key, limits });
    for (let i = 0; i < 6; i++, now += 10_000) await warm.consume({ key, limits });
    expect(await race(many(5), { key, limits })).toBe(5);
  });
});

test("the user's own authorizer is reached after a freeze in which its connection was lost", async () => {
  const used = new WeakSet();
  const policyDocument = { Statement: [{ Effect: 'Allow', Action: 'execute-api:Invoke', Resource: '*' }] };
  const lambda = createServer(({ socket }, response) => {
    if (used.has(socket)) return socket.resetAndDestroy();
    used.add(socket);
    response.end(JSON.stringify({ principalId: 'ann', policyDocument }));
  });
  await once(lambda.listen(0, '127.0.0.1'), 'listening');
  process.env.AWS_ENDPOINT_URL = `http://127.0.0.1:${lambda.address().port}`;
  const functionArn = 'arn:aws:lambda:us-east-1:123456789012:function:own';
  const keys = { tenantKey: 'principalId', userKey: 'principalId' };
  const authenticate = delegate(
    { functionArn, eventType: 'REQUEST', identitySources: [], cacheMs: 0, timeoutMs: 60_000, ...keys },
    Date.now,
  );
  const event = {
    methodArn: 'arn:aws:execute-api:us-east-1:123456789012:abc/prod/GET/orders',
    requestContext: { stage: 'prod', identity: { sourceIp: '192.0.2.1' } },
  };
  try {
    for (let i = 0; i < 3; i++, now += 60_000) expect(await authenticate({ event })).toMatchObject({ userId: 'ann' });
  } finally {
    lambda.close();
  }
});
