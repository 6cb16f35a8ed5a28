import fc from 'fast-check';
import { replay } from '../../../cli/simulate/replay';
import { Requests } from '../../../cli/simulate/requests';
import { capacityOf } from '../../../core/algorithms';
import { tokenBucket } from '../../../core/algorithms/bucket';
import { slidingLog } from '../../../core/algorithms/log';
import { quota } from '../../../core/algorithms/quota/limit';
import { fixedWindow } from '../../../core/algorithms/window';
import { chargesFor, isDue } from '../../../core/policy/charges';
import { Limiter } from '../../../engine/limiter/limiter';
import { MemoryStore } from '../../../engine/stores/memory-store';
import { leakyBucket } from '../../../runtime';
import { hourly, useAuthorizers } from '../../support/authorizer';
import { anySlidingCounter } from '../../support/references';
import { entry, limiterOf, run, START } from './support';

const authorizerOf = useAuthorizers();
const upTo = (max, min = 1) => fc.integer({ min, max });
const windows = fc.record({ limit: upTo(12), windowMs: upTo(5000, 200) });
const algorithms = fc.oneof(
  fc.record({ capacity: upTo(12), refill: fc.constantFrom(0.3, 1, 4) }).map(tokenBucket),
  fc.record({ limit: upTo(40), period: fc.constant('day') }).map(quota),
  ...[fixedWindow, anySlidingCounter, slidingLog].map((make) => windows.map(make)),
);
const limits = fc
  .tuple(
    algorithms,
    fc.constantFrom('tenant', 'user', 'key', 'ip', 'service'),
    fc.constantFrom({}, {}, { shadow: true }, { blockMs: 1500 }),
  )
  .map(([limit, by, options]) => ({ ...limit, by, ...options }));
const calls = fc.array(
  fc.record({
    gap: fc.oneof({ arbitrary: upTo(400, 0), weight: 30 }, { arbitrary: fc.constant(40_000_000), weight: 1 }),
    route: upTo(2, 0),
    tenant: fc.constantFrom('a', 'b'),
    user: fc.constantFrom('u', 'v'),
    address: fc.constantFrom('192.0.2.1', '192.0.2.2'),
  }),
  { minLength: 60, maxLength: 120 },
);

test("every verdict is the Limiter's, under any mix of algorithms, subjects, blocks and shadow limits", async () => {
  const seen = { allowed: 0, refused: 0, wouldRefuse: 0 };
  const property = fc.asyncProperty(fc.tuple(limits, limits, limits, limits, limits), calls, async (five, log) => {
    const [top, first, second, dearer, own] = five;
    const plans = { free: { limits: { first, second } }, pro: { limits: { dearer } } };
    const { policy } = limiterOf({ limits: { top }, plans, rules: [{ pattern: 'GET /c', limits: { own } }] });
    const routes = [1, 3, 0].map((cost, i) => ({
      access: 'authenticated',
      cost,
      limits: i > 0 ? [{ name: 'own', limit: own, owner: 'GET /c' }] : [],
    }));
    let now = START;
    const limiter = new Limiter({ store: new MemoryStore(), clock: () => now });
    const requests = new Requests();
    const decisions = [];
    for (const { gap, route, tenant, user, address } of log) {
      now += gap;
      const [plan, key] = [tenant === 'a' ? 'free' : 'pro', tenant + user];
      requests.add(now, route, address, { tenant, user, key, plan });
      const subjects = { tenantId: tenant, userId: user, keyId: key, address: () => address, service: true };
      const { limits: ruleLimits, cost } = routes[route];
      decisions.push(
        await limiter.consumeAll(
          chargesFor({ top, ...plans[plan].limits }, { limits: ruleLimits, cost }, subjects).filter(isDue),
        ),
      );
    }

    const result = replay(policy, routes, requests);
    expect([...result.refusedBy].map((by) => by === 0)).toEqual(decisions.map(({ allowed }) => allowed));
    for (const { name, refused } of result.limits.filter(({ limit }) => limit.shadow)) {
      expect(refused).toBe(decisions.filter(({ wouldRefuse }) => wouldRefuse.includes(name)).length);
      seen.wouldRefuse += refused;
    }
    for (const { allowed } of decisions) seen[allowed ? 'allowed' : 'refused']++;
  });
  await fc.assert(property, { seed: 5, numRuns: 100 });
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(200);
});

test('routes, costs and failed attempts are judged as by the authorizer on DynamoDB', async () => {
  const limiter = limiterOf({
    limits: { address: hourly(30, 'ip') },
    plans: { free: { limits: { burst: hourly(24) } } },
    rules: [
      { pattern: 'GET /orders', queryCosts: { include: 5 } },
      { pattern: 'GET /files/v2/export', cost: 7 },
      { pattern: 'GET /orders/{id}', limits: { lookups: hourly(1) } },
    ],
  });
  const { call, clock, keyFor, outcomes } = authorizerOf({ ...limiter.policy, keyPrefix: 'simulated' });
  const headers = await keyFor('acme');
  const file = (proxy, verb = 'GET') => [
    `${verb} /prod/files/${proxy}`,
    { route: `${verb} /files/{proxy+}`, pathParameters: { proxy } },
  ];
  const order = (id) => [`GET /orders/${id}`, { route: 'GET /orders/{id}', pathParameters: { id } }];
  const sent = [
    ...[order('1'), order('2'), file('v1/export'), file('v2/export'), file('v2/%65xport', 'HEAD')],
    ['GET /orders?Include=items', { queryStringParameters: { Include: 'items' } }],
    ...[file('V2//export/'), file('x1')],
    ...Array(10).fill(['GET /orders', { headers: {} }]),
  ];
  const log = [];
  for (const [i, [request, event]] of sent.entries()) {
    clock.now = START + i;
    await call({ headers, ...event });
    log.push({ time: clock.now, request, ip: '192.0.2.1', tenant: event.headers ? '-' : 'acme' });
  }

  const refusals = outcomes.filter(({ verdict }) => verdict === 'refused').map(({ decision }) => decision.name);
  expect(refusals).toEqual(['lookups', 'burst', 'address', 'address']);
  const result = await run(log, {}, limiter);
  expect(result.limits.flatMap(({ name, refused }) => Array(refused).fill(name)).sort()).toEqual(refusals.sort());
  expect(result.refusedCallers.map(({ id, kind }) => `${kind} ${id}`)).toEqual(['tenant acme', 'address 192.0.2.1']);
});

test('the highest peak is exactly the smallest limit that refuses nothing', async () => {
  const property = fc.asyncProperty(algorithms, calls, async (limit, log) => {
    let ms = 0;
    const entries = log.map(({ gap, tenant }) => {
      ms += gap;
      return entry(ms, { tenantId: tenant });
    });
    const sized = (size) => {
      const only = { ...limit, ['capacity' in limit ? 'capacity' : 'limit']: size, by: 'tenant' };
      return run(entries, {}, limiterOf({ limits: { only }, plans: {} }));
    };
    const { highest } = (await sized(capacityOf(limit))).limits[0].peaks;
    expect((await sized(highest)).refused).toBe(0);
    if (highest > 1) expect((await sized(highest - 1)).refused).toBeGreaterThan(0);
  });
  await fc.assert(property, { seed: 5, numRuns: 20 });
});

test('a tenant keeps its usage while thousands of others come and go', async () => {
  const others = Array.from({ length: 6000 }, (_, i) => entry(10 + i, { tenantId: `t${i}` }));
  const result = await run([entry(0), entry(1), ...others, entry(7000)]);
  expect(result.refusedCallers).toMatchObject([{ id: 'acme', refused: 1 }]);
  expect(result.limits[0].peaks).toMatchObject({ subjects: 6001, highest: 3 });
});

test('each limit is replayed with the amount of its own unit', async () => {
  const limits = { rpm: hourly(9, 'tenant', { unit: 'requests' }), tpm: hourly(250, 'tenant', { unit: 'tokens' }) };
  const limiter = limiterOf({
    plans: { free: { limits } },
    rules: [{ pattern: 'GET /orders', units: { tokens: 100 } }],
  });
  const log = [0, 1, 2, 3].map((ms) => entry(ms)).concat(entry(4, { path: '/orders/7' }));
  const result = await run(log, {}, limiter);
  expect(result.limits.map(({ limit, refused, peaks }) => [limit.unit, refused, peaks.highest])).toEqual([
    ['requests', 0, 5],
    ['tokens', 2, 400],
  ]);
  expect(result.notes.join()).toContain('what its rule reserves of tokens');
});

test("a leaky bucket's peak is the longest queue", async () => {
  const pace = { ...leakyBucket({ rate: 2, queue: 3 }), by: 'tenant' };
  const { limits } = await run(
    [0, 0, 0, 0, 0, 0].map((ms) => entry(ms)),
    {},
    limiterOf({ plans: { free: { limits: { pace } } } }),
  );
  expect(limits[0].peaks.highest).toBe(6);
});
