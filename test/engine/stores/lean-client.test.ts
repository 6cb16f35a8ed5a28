import { once } from 'node:events';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { HttpRequest, HttpResponse } from '@smithy/core/protocols';
import { leanClient } from '../../../engine/stores/dynamodb/lean-client';
import { sendOnce } from '../../../engine/stores/dynamodb/send-once';
import { Table } from '../../../engine/stores/dynamodb/table';
import {
  KeyBusyError,
  NotAppliedError,
  StoreConfigurationError,
  StoreUnavailableError,
} from '../../../engine/stores/store';

const input = { TableName: 'limits', Key: { pk: { S: 'tenant#Müller "& Söhne" 🙂' } }, ConsistentRead: true };
const signal = new AbortController().signal;
const failure = (name, more = {}) => ({ __type: `com.amazonaws.dynamodb.v20120810#${name}`, message: 'No.', ...more });
const json = (status, body, headers) => (response) => response.writeHead(status, headers).end(JSON.stringify(body));

let server;
let received;
let answers;
beforeAll(async () => {
  server = createServer(async (request, response) => {
    received.push({ method: request.method, path: request.url, headers: request.headers, body: await text(request) });
    answers.shift()(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
});
afterAll(() => {
  server.closeAllConnections();
  server.close();
});

beforeEach(() => {
  [received, answers] = [[], []];
  const AWS_ENDPOINT_URL = `http://127.0.0.1:${server.address().port}`;
  jest.replaceProperty(process, 'env', { ...process.env, AWS_ENDPOINT_URL, AWS_SESSION_TOKEN: 'dummy/token+==' });
});
afterEach(() => jest.restoreAllMocks());

const signedAt = ({ headers }) =>
  new Date(headers['x-amz-date'].replace(/(....)(..)(..T..)(..)(..Z)/, '$1-$2-$3:$4:$5'));

test("a call carries the signature that the SDK's signer gives it", async () => {
  answers.push(json(200, {}));
  await sendOnce(leanClient(1000), 'GetItem', input, signal);

  const [
    {
      headers: { authorization, connection, ...headers },
      ...request
    },
  ] = received;
  const signer = await new DynamoDBClient({}).config.signer();
  const again = await signer.sign(new HttpRequest({ ...request, headers }), {
    signingDate: signedAt(received[0]),
    // The SDK's signer adds this header of S3's, unless it is told not to sign it.
    unsignableHeaders: new Set(['x-amz-content-sha256']),
  });
  expect(headers['x-amz-security-token']).toBe('dummy/token+==');
  expect(authorization).toBe(again.headers.authorization);
});

test.each([
  ['a Region', { AWS_REGION: 'eu-west-1' }],
  ['China', { AWS_REGION: 'cn-north-1' }],
  ['FIPS', { AWS_REGION: 'us-east-2', AWS_USE_FIPS_ENDPOINT: 'true' }],
  ["an account's own endpoint", { AWS_REGION: 'us-west-2', AWS_ACCOUNT_ID: '123456789012' }],
  ['an endpoint with a port and a path', { AWS_ENDPOINT_URL_DYNAMODB: 'http://127.0.0.1:8000/tables' }],
])("a call is addressed and worded as the SDK's is, for %s", async (_name, variables) => {
  delete process.env.AWS_ENDPOINT_URL;
  Object.assign(process.env, variables);
  const callOf = async (client) => {
    // Nothing is sent.
    const response = new HttpResponse({ statusCode: 200, body: Readable.from([Buffer.from('{}')]) });
    const handle = jest.spyOn(client.config.requestHandler, 'handle').mockResolvedValue({ response });
    await sendOnce(client, 'GetItem', input, signal);
    const [{ protocol, hostname, port, method, path, body, ...request }] = handle.mock.lastCall;
    const headers = new Headers(request.headers);
    const scope = /Credential=\w+\/\d+\/([^,]+)/.exec(headers.get('authorization'))[1];
    const named = ['host', 'content-type', 'x-amz-target'].map((name) => headers.get(name));
    return { protocol, hostname, port, method, path, named, scope, body: await new Response(body).json() };
  };
  expect(await callOf(leanClient(1000))).toEqual(await callOf(new DynamoDBClient({})));
});

describe.each([
  ['the lean client', () => leanClient(1000)],
  ["the SDK's pipeline", () => new DynamoDBClient({})],
])('%s', (_name, newClient) => {
  const write = (client = newClient()) =>
    new Table(client, 'limits').write('key', { expressions: () => ({ UpdateExpression: 'REMOVE a' }) }, signal);

  test('returns the item that failed a condition', async () => {
    answers.push(json(400, failure('ConditionalCheckFailedException', { Item: input.Key })));
    expect(await write()).toEqual({ written: false, item: input.Key });
  });

  test('reads a character that is split between two packets', async () => {
    const bytes = Buffer.from(JSON.stringify({ Attributes: input.Key }));
    const middle = bytes.indexOf('🙂') + 2;
    answers.push((response) => response.write(bytes.subarray(0, middle), () => response.end(bytes.subarray(middle))));
    expect(await write()).toEqual({ written: true, item: input.Key });
  });

  const hot = { ThrottlingReasons: [{ reason: 'TableWriteKeyRangeThroughputExceeded' }] };
  const cutOff = (response) => response.writeHead(200, { 'content-length': 99 }).write('{', () => response.destroy());
  test.each([
    ['throttling', json(400, failure('ThrottlingException')), NotAppliedError],
    ['a hot key', json(400, failure('ProvisionedThroughputExceededException', hot)), KeyBusyError],
    ['a missing table', json(400, failure('ResourceNotFoundException')), StoreConfigurationError],
    ['a missing permission', json(400, failure('AccessDeniedException')), StoreConfigurationError],
    ['a server error', json(500, failure('InternalServerError')), StoreUnavailableError],
    ["a gateway's page", (response) => response.writeHead(503).end('<html>Busy</html>'), StoreUnavailableError],
    ['a reply that is cut off', cutOff, StoreUnavailableError],
  ])('sorts %s, and does not send the write again', async (_fault, answer, kind) => {
    answers.push(answer);
    await expect(write()).rejects.toHaveProperty('constructor', kind);
    expect(received).toHaveLength(1);
  });

  test("signs again by the server's clock when its own is refused, and keeps to that clock", async () => {
    const serverTime = Date.now() + 3_600_000;
    const date = { date: new Date(serverTime).toUTCString() };
    answers.push(json(400, failure('InvalidSignatureException'), date), json(200, {}, date), json(200, {}, date));
    const client = newClient();
    for (let i = 0; i < 2; i++) expect(await write(client)).toMatchObject({ written: true });
    expect(received.map((call) => Math.abs(signedAt(call) - serverTime) < 600_000)).toEqual([false, true, true]);
  });

  test('gives up on a signature that is refused whatever the time', async () => {
    const refusal = json(400, failure('InvalidSignatureException'));
    answers.push(refusal, refusal, refusal);
    await expect(write()).rejects.toThrow(StoreConfigurationError);
    expect(answers.length).toBeGreaterThan(0);
  });
});
