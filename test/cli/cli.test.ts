import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { parse } from 'csv-parse/sync';
import { DESCRIPTOR_OUTPUT } from '../../core/policy/table-keys';
import { descriptorOf } from '../../lib/descriptor';
import { leakyBucket } from '../../runtime';
import { RedisStore } from '../../runtime/redis';
import { useAdmins, using } from '../engine/admin/support';
import { afterTests } from '../local/support';
import { clientOf, HOST, startServer } from '../redis/server';
import { SECRET_ARN, startSecrets, withServer } from '../redis/support';

const CLI = join(__dirname, '../../dist/bundles/cli.js');
const HELD = 'a-key-that-the-customer-holds';
const OURS = `rlk_${'x'.repeat(43)}`;
const setUpAdmins = useAdmins();
const stacks = new Map();

/** Answers DescribeStacks as CloudFormation does. */
const cloudFormation = createServer(async (request, response) => {
  const name = new URLSearchParams(await text(request)).get('StackName');
  const outputs = stacks
    .get(name)
    ?.map(
      (descriptor) =>
        `<member><Description>${DESCRIPTOR_OUTPUT}</Description><OutputValue>${JSON.stringify(descriptor)}</OutputValue></member>`,
    );
  const found = `<Stacks><member><Outputs>${outputs?.join('')}</Outputs></member></Stacks>`;
  response
    .writeHead(outputs ? 200 : 400, { 'content-type': 'text/xml' })
    .end(
      outputs
        ? `<DescribeStacksResponse><DescribeStacksResult>${found}</DescribeStacksResult></DescribeStacksResponse>`
        : `<ErrorResponse><Error><Code>ValidationError</Code><Message>Stack with id ${name} does not exist</Message></Error></ErrorResponse>`,
    );
});
beforeAll(() => once(cloudFormation.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => cloudFormation.close());

function setUp(settings = {}) {
  const made = setUpAdmins(settings);
  const { db, policy, clock } = made;
  clock.now = Date.now();
  const descriptor = descriptorOf(policy, db.tableName);
  stacks.set('Shop', [descriptor]);
  const env = {
    ...process.env,
    AWS_ENDPOINT_URL_CLOUDFORMATION: `http://127.0.0.1:${cloudFormation.address().port}`,
  };
  const run = (line, input = '') =>
    new Promise((resolve) => {
      const args = [CLI, ...(Array.isArray(line) ? line : line.split(' ')), '--endpoint', db.endpoint];
      const done = (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr });
      execFile(process.execPath, args, { env }, done).stdin.end(input);
    });
  const json = async (line, input) => {
    const { code, stdout, stderr } = await run(`${line} --stack Shop --json`, input);
    if (code !== 0) throw new Error(stderr);
    return JSON.parse(stdout);
  };
  const status = async (key) => (await made.cold()(using({ key }))).status;
  return { ...made, descriptor, env, run, json, status };
}

test('a tenant goes from its first key, through an upgrade, to being revoked', async () => {
  const { run, json, spend, status } = setUp();
  const { stdout } = await run('keys issue --tenant acme --plan free --stack Shop');
  expect(stdout).toMatch(/^rlk_[\w-]{43}\n$/);
  const key = stdout.trim();
  expect(await spend(using({ key }), 11)).toBe(10);
  expect((await run('tenants set-plan --tenant acme --plan pro --stack Shop')).stderr).toContain('within 30 s');
  expect(await status(key)).toBe(200);
  expect((await run('usage show --tenant acme --stack Shop')).stdout).toMatch(/monthly +quota +11 +1000 +989/);
  const [{ keyId }] = await json('keys list --tenant acme');
  const rotated = await json(`keys rotate --key-id ${keyId} --grace 1h`);
  await json('keys revoke --stdin', `${key}\n`);
  expect([await status(key), await status(rotated.key)]).toEqual([401, 200]);
});

test("an override sets a leaky bucket's numbers", async () => {
  const paced = { ...leakyBucket({ rate: 1, queue: 2 }), by: 'tenant' };
  const { json } = setUp({ limits: { paced } });
  const { overrides } = await json('tenants override --tenant acme --create --limit-name paced --rate 2.5 --queue 10');
  expect(overrides).toMatchObject([{ limitName: 'paced', rate: 2.5, queue: 10 }]);
});

test('the table alone is enough to override, top up, disable, list and reset', async () => {
  const { run, admin, descriptor, status } = setUp();
  const bare = (line, input) =>
    run(`${line} --table ${descriptor.tableName} --key-prefix ${descriptor.keyPrefix}`, input);
  const stored = await bare('keys issue --tenant acme --stdin --json', HELD);
  expect(stored.stdout + stored.stderr).not.toContain(HELD);
  expect((await bare('tenants override --tenant acme --limit-name monthly --limit 2_000 --until 7d')).stderr).toContain(
    'not checked',
  );
  await bare('usage top-up --tenant acme --limit-name monthly --amount 5');
  expect(await status(HELD)).toBe(200);
  expect((await admin.getUsage({ tenantId: 'acme', limitName: 'monthly' })).limits[0].remaining).toBe(2004);
  await bare('usage reset --tenant acme');
  expect((await admin.getUsage({ tenantId: 'acme', limitName: 'monthly' })).limits[0].remaining).toBe(2005);
  await bare('tenants disable --tenant acme');
  expect((await bare('tenants list')).stdout).toMatch(/acme +- +disabled/);
});

test.each([
  ['tenants list', 2, '--stack NAME or --table NAME'],
  ['tenants list --stack Two', 2, '--key-prefix other'],
  ['tenants create --tenant b --plan gold --stack Shop', 2, '"free", "pro"'],
  ['tenants override --tenant acme --limit-name monthly --limit 5 --until 2099-02-30 --stack Shop', 2, '2027-04-01'],
  [`keys issue --tenant acme --stack Shop --stdin ${HELD}`, 2, 'only from standard input'],
  ['usage top-up --tenant acme --limit-name monthly --amount 50.000 --stack Shop', 2, 'without a point'],
  ['tenants override --tenant acme --limit-name monthly --limit 50.000 --stack Shop', 2, 'without a point'],
  ['tenants override --tenant acme --limit monthly --stack Shop', 2, 'goes in --limit-name'],
  [`keys revoke --key=${HELD} --stack Shop`, 2, "unknown option '--key=[hidden]'"],
  [`keys rotate --grace ${OURS} --stack Shop`, 2, 'rlk_[hidden]'],
  [`usage show --tenant ${OURS} --stack Shop`, 2, '"rlk_[hidden]" is a key'],
  ['tenants list --stack Gone', 3, 'no stack "Gone"'],
  ['tenants list --table gone', 3, 'no table "gone"'],
  ['tenants disable --tenant acne --stack Shop', 3, '"acne" has no record'],
  ['tenants import /no/such.csv --stack Shop', 3, '/no/such.csv'],
  ['tenants create --tenant acme --stack Shop', 1, 'exists already'],
])('"%s" exits with %i', async (line, code, message) => {
  const { run, admin, descriptor } = setUp();
  stacks.set('Two', [descriptor, { ...descriptor, keyPrefix: 'other' }]);
  await admin.createTenant({ tenantId: 'acme' });
  const result = await run(line);
  expect(result).toEqual({ code, stdout: '', stderr: expect.stringContaining(message) });
  expect(result.stderr).not.toContain(HELD);
  expect(result.stderr).not.toContain(OURS);
});

test('issuing a key says that it made a tenant, and a stray space makes no second one', async () => {
  const { run, admin } = setUp();
  const first = await run('keys issue --tenant acme --expires 2099-01-01 --stack Shop');
  expect(first.stderr).toMatch(/Created tenant acme on the default plan, free.*until 2099-01-01T00:00:00Z/s);
  expect((await run(['keys', 'issue', '--tenant', 'acme ', '--stack', 'Shop'])).code).toBe(2);
  expect(await admin.getTenant('acme ')).toBeUndefined();
  await admin.disableTenant({ tenantId: 'acme' });
  expect((await run('keys issue --tenant acme --stack Shop')).stderr).toMatch(/^Tenant acme is disabled/);
  expect((await run('usage show --tenant acme --stack Shop')).stderr).toContain('is disabled');
});

test('a second override says what it replaced, and a repeated top-up that it added nothing', async () => {
  const { run, admin } = setUp();
  await admin.setOverride({ tenantId: 'acme', limitName: 'burst', capacity: 70, create: true });
  const { stderr } = await run('tenants override --tenant acme --limit-name burst --refill 0.5 --stack Shop');
  expect(stderr).toContain('Replaced the override burst: capacity 70.');
  const topUp = async () =>
    (await run('usage top-up --tenant acme --limit-name monthly --amount 5 --id p1 --stack Shop')).stderr;
  expect(await topUp()).not.toContain('Added nothing');
  expect(await topUp()).toContain('Added nothing');
});

test('a tenant on the default plan is listed and exported as such, and an empty export says why', async () => {
  const { run, json, admin, clock, spend } = setUp();
  clock.now = Date.parse('2025-06-10');
  await spend(using(await admin.issueKey({ tenantId: 'acme' })));
  await admin.createTenant({ tenantId: 'big', plan: 'pro' });
  expect(await json('tenants list --plan free')).toMatchObject([{ tenantId: 'acme' }]);
  expect((await run('usage export --period 2025-06 --stack Shop')).stdout).toMatch(/^tenantId,.*\nacme,free,/);
  const empty = await run('usage export --period 2025-06-10 --bom --stack Shop');
  expect(empty.stdout).toMatch(/^\uFEFFtenantId,/);
  expect(empty.stderr).toContain('Use --period 2025-06.');
});

test('exported cells stay text in a spreadsheet, and JSON has the ids as they are', async () => {
  const { run, json, admin, clock, spend } = setUp();
  clock.now = Date.parse('2025-06-10');
  const ids = ['=1+1', 'a;=2', 'b,"c"'];
  for (const tenantId of ids) await spend(using(await admin.issueKey({ tenantId })), 2);
  const { stdout } = await run('usage export --period 2025-06 --stack Shop');
  const rows = parse(stdout, { columns: true, delimiter: [',', ';'] });
  expect(rows.map((row) => row.tenantId)).toEqual(["'=1+1", 'a;=2', 'b,"c"']);
  expect(rows[0]).toMatchObject({ date: '2025-06-01', used: '2', closed: 'true', end: '2025-07-01T00:00:00.000Z' });
  expect((await json('usage export --period 2025-06')).map((row) => row.tenantId)).toEqual(ids);
});

describe('an import', () => {
  test('writes nothing in a dry run, then everything, then nothing again', async () => {
    const { json, admin, status } = setUp();
    await admin.createTenant({ tenantId: 'old', plan: 'free' });
    const file = `\uFEFFCustomers\r\nTenant ID;Plan;API key;Disabled\r\nacme;Pro;${HELD};\r\n;;;\r\nacme;;${HELD}2;\r\nold;pro;;yes\r\n`;
    expect(await json('tenants import - --dry-run', file)).toMatchObject({ created: 1, changed: 1 });
    expect(await admin.getTenant('acme')).toBeUndefined();
    await json('tenants import -', file);
    expect([await status(HELD), await status(`${HELD}2`)]).toEqual([200, 200]);
    expect(await admin.getTenant('old')).toMatchObject({ plan: 'pro', disabled: true });
    expect(await json('tenants import -', file)).toMatchObject({ created: 0, changed: 0, unchanged: 2 });
  });

  test('quotes no cell of a file with keys, and refuses a key that a spreadsheet rounded', async () => {
    const rows = [
      'tenant,plan,disabled,key',
      `a,free,${HELD}`,
      `b,${HELD}`,
      `${OURS},free`,
      'c,,,1.23456789012346E+21',
    ];
    const { stderr } = await setUp().run('tenants import - --stack Shop', rows.join('\n'));
    expect(stderr).toMatch(/2: "disabled".*3: The plan.*4: A key is in another.*5: The key is a number/s);
    expect(stderr).not.toMatch(new RegExp(`${HELD}|${OURS}`));
  });

  test('names every bad row by its line, and writes none of the good ones', async () => {
    const { run, admin } = setUp();
    await admin.issueKey({ tenantId: 'other', key: HELD });
    const rows = [
      'tenant,plan,key',
      'good,free,',
      '',
      'a,gold,',
      `b,free,${HELD}`,
      'good,pro,',
      ',free,',
      'c,,short',
      '1.2E+11,,',
    ];
    const { code, stderr } = await run('tenants import - --stack Shop', rows.join('\n'));
    expect(code).toBe(2);
    expect(stderr.match(/(?<=Line )\d+/g)).toEqual(['4', '5', '6', '7', '8', '9']);
    expect(stderr).not.toContain(HELD);
    expect(await admin.getTenant('good')).toBeUndefined();
  });
});

test('a tenant id that looks like a formula stays text in CSV, and is exact in JSON', async () => {
  const { admin, spend, run, json } = setUp();
  await spend(using(await admin.issueKey({ tenantId: '+447700900123' })));
  const command = `usage export --period ${new Date().toISOString().slice(0, 7)}`;
  const { stdout, stderr } = await run(`${command} --stack Shop`);
  expect(parse(stdout, { columns: true })).toMatchObject([{ tenantId: "'+447700900123", plan: 'free' }]);
  expect(stderr).toContain('Use --json');
  expect(await json(command)).toMatchObject([{ tenantId: '+447700900123', used: 1, upperBound: false }]);
});

withServer('on Redis', () => {
  test('the usage commands find the server and its password, and warn of eviction', async () => {
    const { admin, cold, descriptor, env, run, json } = setUp();
    const server = await startServer(() => ['--requirepass', 'sesame', '--maxmemory', '64mb']);
    const client = clientOf(server, { password: 'sesame' });
    afterTests(() => [client.disconnect(), server.stop()][1]);
    env.AWS_ENDPOINT_URL_SECRETS_MANAGER = (await startSecrets('sesame')).endpoint;
    const redis = { host: HOST, port: `${server.port}`, cluster: false, tls: false, secretId: SECRET_ARN };
    stacks.set('Shop', [{ ...descriptor, counterStore: 'redis', redis }]);
    const call = cold({ createStore: () => new RedisStore({ client, gateway: descriptor }) });
    const request = using(await admin.issueKey({ tenantId: 'acme' }));
    for (let i = 0; i < 3; i++) await call(request);

    const monthly = async () => (await json('usage show --tenant acme --limit-name monthly')).limits[0];
    await json('usage top-up --tenant acme --limit-name monthly --amount 5');
    expect(await monthly()).toMatchObject({ used: 3, remaining: 12 });
    expect((await json('usage top')).nearest).toMatchObject([{ tenantId: 'acme', limitName: 'monthly', percent: 20 }]);
    await json('usage reset --tenant acme');
    expect(await monthly()).toMatchObject({ used: 0, remaining: 15 });
    expect(await json('usage prune')).toEqual({ deleted: 0 });

    await client.config('SET', 'maxmemory-policy', 'allkeys-lfu');
    const command = `usage export --period ${new Date().toISOString().slice(0, 7)} --table ${descriptor.tableName} --key-prefix ${descriptor.keyPrefix} --json`;
    const withPassword = await run(`${command} --redis redis://:sesame@${HOST}:${server.port}`);
    expect([withPassword.code, withPassword.stderr.includes('sesame')]).toEqual([2, false]);
    env.REDISCLI_AUTH = 'sesame';
    const { stdout, stderr } = await run(`${command} --redis redis://${HOST}:${server.port}`);
    expect(JSON.parse(stdout)).toMatchObject([{ tenantId: 'acme', used: 3 }]);
    expect(stderr).toContain('Set maxmemory-policy');
  });
});

test('anchors, credits, recorded usage and caps are set by command, and show in usage and the export', async () => {
  const { run, json, descriptor } = setUp();
  const monthly = { kind: 'quota', by: 'tenant', period: 'month', timeZone: 'UTC', unit: 'tokens', anchor: 'tenant' };
  stacks.set('Shop', [{ ...descriptor, planLimits: { free: { monthly: { ...monthly, limit: 10, overage: 50 } } } }]);
  const of = (line) => run(`${line} --tenant acme --stack Shop`);
  const { keyId } = await json('keys issue --tenant acme');
  const { billingAnchor } = await json('tenants set-billing-anchor --tenant acme --anchor now');
  const grant = 'usage grant-credits --limit-name monthly --amount 20 --id pay_1';
  expect((await of(grant)).stdout).toMatch(/Credits +monthly: 20 granted/);
  expect((await of(grant)).stderr).toContain('Added nothing');
  const record = 'usage record --unit tokens=37 --id job';
  expect([(await of(record)).stdout, (await of(record)).stdout]).toEqual([
    'Recorded job.\n',
    expect.stringContaining('already'),
  ]);
  expect((await of('usage record --unit tokens=1.5 --id b')).stderr).toContain('Use a whole number');
  expect((await of('usage show')).stdout).toContain('in tokens, 20 from credits, 0 credits left, overage 7 of 50');
  expect((await of(`tenants override --limit-name monthly --limit 5 --key-id ${keyId}`)).stdout).toContain(
    `monthly of key ${keyId}: limit 5`,
  );
  const { stdout } = await run(`usage export --period ${billingAnchor.slice(0, 7)} --stack Shop`);
  expect(parse(stdout, { columns: true })).toMatchObject([
    { start: billingAnchor, used: '37', unit: 'tokens', fromCredits: '20', overage: '7' },
  ]);
}, 120_000);
