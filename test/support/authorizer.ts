import { randomUUID } from 'node:crypto';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { POLICY_DEFAULTS } from '../../core/policy';
import { TenantAdmin } from '../../engine/admin/admin';
import { createHandler } from '../../lambda/authorizer/handler';
import { tokenBucket } from '../../runtime';
import { startDynamoDb } from './dynamodb';
import { startFaultProxy } from './fault-proxy';

export const hourly = (capacity, by = 'tenant', more = {}) => ({
  ...tokenBucket({ capacity, refill: 1, intervalMs: 3_600_000, ...more }),
  by,
});

/** Starts a table behind a fault proxy for one test file, and makes authorizers that run in this process. */
export function useAuthorizers() {
  const shared = {};
  beforeAll(async () => {
    shared.db = await startDynamoDb();
    shared.proxy = await startFaultProxy(shared.db.endpoint);
  });
  afterEach(() => shared.proxy.set(undefined));
  afterAll(() => Promise.all([shared.proxy.stop(), shared.db.stop()]));

  return (settings = {}) => {
    const { db, proxy } = shared;
    const policy = {
      ...POLICY_DEFAULTS,
      version: 1,
      keyPrefix: randomUUID(),
      storeTimeoutMs: 100_000,
      identities: [{ kind: 'apiKey', header: 'x-api-key' }],
      limits: {},
      plans: { free: { limits: { burst: hourly(10) } }, pro: { limits: { burst: hourly(100) } } },
      defaultPlan: 'free',
      rules: [],
      ...settings,
    };
    const clock = { now: Date.now() };
    const outcomes = [];
    const cold = (more = {}) => {
      const client = new DynamoDBClient({ endpoint: proxy.endpoint });
      const report = (outcome) => outcomes.push(outcome);
      const handler = createHandler({
        policy,
        client,
        tableName: db.tableName,
        report,
        clock: () => clock.now,
        ...more,
      });
      return (request) => asAnswer(handler(eventOf(request)));
    };
    const admin = new TenantAdmin({ ...db, keyPrefix: policy.keyPrefix, clock: () => clock.now });
    const keyFor = async (tenantId, more) => ({ 'X-Api-Key': (await admin.issueKey({ tenantId, ...more })).key });
    return { db, proxy, policy, clock, outcomes, cold, call: cold(), admin, keyFor };
  };
}

export async function statuses(call, request, count) {
  const seen = [];
  for (let i = 0; i < count; i++) seen.push((await call(request)).status);
  return seen;
}

function eventOf({ route = 'GET /orders', headers = {}, sourceIp = '192.0.2.1', identity, ...more } = {}) {
  const [httpMethod, resource] = route.split(' ');
  return {
    type: 'REQUEST',
    methodArn: `arn:aws:execute-api:us-east-1:123456789012:abc/prod/${httpMethod}${resource}`,
    httpMethod,
    resource,
    headers,
    queryStringParameters: null,
    pathParameters: null,
    requestContext: { stage: 'prod', identity: { sourceIp, ...identity } },
    ...more,
  };
}

const asAnswer = (result) =>
  result.then(
    (output) => ({ ...output, status: output.policyDocument.Statement[0].Effect === 'Allow' ? 200 : 429 }),
    (error) => ({ status: error.message === 'Unauthorized' ? 401 : 503, error }),
  );
