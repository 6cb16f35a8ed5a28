import { createServer } from 'node:http';
import { functionArnIn, methodName } from './api/api-definition';
import { readApi } from './api/read-api';
import { RestApi } from './api/rest-api';
import { type Pipeline, serve } from './api/serve';
import { readStages } from './api/stages';
import { announceUnmodelled } from './api/unmodelled';
import type { ApiKey } from './api/usage-plans';
import { CloudAssembly } from './assembly/cloud-assembly';
import type { Resource, StackOutput } from './assembly/stack';
import { Tokens } from './callers/tokens';
import type { Conditions } from './conditions';
import type { FunctionProperties } from './functions/function-code';
import { checkExtraVariables } from './functions/function-environment';
import { LambdaFunctions } from './functions/lambda-functions';
import { HttpApi } from './http-api/http-api';
import { Permissions } from './iam/permissions';
import { closeServer, listen, requireLoopbackUrl } from './loopback-http';
import { type Log, Report } from './report';
import { AwsServices } from './services/aws-services';
import { DynamoDbEngine, type TableProperties } from './services/dynamodb-engine';
import { type BusEvent, EventBus } from './services/event-bus';

export type { BusEvent, StackOutput };

export interface GatewayOptions {
  /** The directory that `cdk synth` wrote. */
  readonly assemblyDir: string;
  /** @default 0, any free port */
  readonly port?: number;
  /** Instances of each function. @default 4 */
  readonly workers?: number;
  /** Which API to serve, by name, logical id, stack name or `stack/logicalId`. @default the only REST API, else the only HTTP API */
  readonly api?: string;
  /** A loopback engine to create the tables in. @default embedded dynalite */
  readonly dynamoDbEndpoint?: string;
  /**
   * Where functions send DynamoDB calls, such as a fault proxy. A function is given `Gateway.dynamoDbEndpoint`;
   * roles are enforced on the calls that are passed on to there.
   * @default Gateway.dynamoDbEndpoint
   */
  readonly functionDynamoDbEndpoint?: string | ((endpoint: string) => string | Promise<string>);
  /** Added to every function's environment, over the template's. */
  readonly environment?: Readonly<Record<string, string>>;
  /** Where the clock starts, as its distance from the real one. @default 0 */
  readonly clockOffsetMs?: number;
  /** Runs before the port opens, so that the first request finds what it wrote. */
  readonly prepare?: (tables: Tables) => Promise<void>;
  /** @default the gateway's own lines go to stderr, and functions' output is dropped */
  readonly log?: Log;
}

export interface ServedMethod {
  /** `VERB /resource/{path}`, or `$default`. */
  readonly key: string;
  readonly authorizationType: string;
  /** Those of its authorizer and of its integration. */
  readonly functions: readonly Resource<FunctionProperties>[];
}

export interface Gateway {
  /** Without a trailing slash. */
  readonly url: string;
  /** Takes any credentials. Only the functions' own are held to a role. */
  readonly dynamoDbEndpoint: string;
  readonly tableNames: string[];
  readonly methods: readonly ServedMethod[];
  readonly conditions: Conditions;
  readonly outputs: StackOutput[];
  readonly apiKeys: readonly ApiKey[];
  /** The latest 10,000 events that were sent to the default bus. */
  readonly events: readonly BusEvent[];
  /** What the assembly needs that is not modelled. Each was also logged. */
  readonly notices: readonly string[];
  /** A token with these claims, which API Gateway's own JWT or Cognito authorizer takes for its issuer's. */
  signToken(claims: Readonly<Record<string, unknown>>): Promise<string>;
  /** Sends an event to the default bus, and resolves once its targets have run. */
  putEvent(source: string, detailType: string, detail: object): Promise<void>;
  /** Ends the instances of one function, or of all. Later requests start cold ones. */
  killWorkers(functionLogicalId?: string): Promise<void>;
  close(): Promise<void>;
}

export type Tables = Pick<Gateway, 'dynamoDbEndpoint' | 'tableNames'>;

type Cleanup = () => Promise<void>;

const MAX_WORKERS = 64;
const MAX_HEADER_BYTES = 20_480;

/** Serves a cloud assembly's REST or HTTP API on 127.0.0.1. Resolves once its functions are warm. */
export async function startGateway(options: GatewayOptions): Promise<Gateway> {
  const cleanups: Cleanup[] = [];
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => {
    closing ??= cleanups.reduceRight((earlier, cleanup) => earlier.then(cleanup), Promise.resolve());
    return closing;
  };
  try {
    return { ...(await start(options, cleanups)), close };
  } catch (error) {
    await close();
    throw error;
  }
}

async function start(options: GatewayOptions, cleanups: Cleanup[]): Promise<Omit<Gateway, 'close'>> {
  const { port = 0, workers = 4, environment = {}, log = logOwnLines } = options;
  requireInteger('port', port, 0, 65_535);
  requireInteger('workers', workers, 1, MAX_WORKERS);
  checkExtraVariables(environment);
  if (options.dynamoDbEndpoint !== undefined) requireLoopbackUrl('dynamoDbEndpoint', options.dynamoDbEndpoint);

  const conditions: Conditions = { clockOffsetMs: options.clockOffsetMs ?? 0, tablesDown: new Set() };
  const report = new Report(log);
  const assembly = new CloudAssembly(options.assemblyDir, report);
  const definition = readApi(assembly, options.api);
  const permissions = new Permissions(assembly);
  const tables = ['Table', 'GlobalTable'].flatMap((type) => assembly.ofType<TableProperties>(`AWS::DynamoDB::${type}`));

  const engine = await DynamoDbEngine.start(options.dynamoDbEndpoint);
  cleanups.push(() => engine.close());
  await Promise.all(tables.map((table) => engine.createTable(table)));

  // No idle timeout: closing a connection just as it is reused would look like a failure of the store or the API.
  const serviceServer = createServer({ keepAliveTimeout: 0 });
  const services = await listen(serviceServer, 0);
  cleanups.push(() => closeServer(serviceServer));
  const { functionDynamoDbEndpoint: detour = services } = options;
  const dynamoDb = requireLoopbackUrl(
    'functionDynamoDbEndpoint',
    typeof detour === 'string' ? detour : await detour(services),
  );
  const functions = new LambdaFunctions(assembly, permissions, {
    workers,
    conditions,
    endpoints: { services, dynamoDb },
    extraVariables: environment,
  });
  cleanups.push(() => functions.close());
  const bus = new EventBus(assembly, { functions, permissions, conditions, log });
  const clock = (): number => Date.now() + conditions.clockOffsetMs;
  const tokens = new Tokens(definition.methods, clock);
  const awsServices = new AwsServices({ engine, bus, tables, functions, permissions, conditions, tokens, log });
  serviceServer.on('request', (request, response) => awsServices.serve(request, response));

  const [backends, stages] = [{ functions, permissions }, readStages(assembly, definition)];
  const restApi = definition.http ? undefined : new RestApi(assembly, definition, stages, backends, tokens);
  const api: Pipeline = restApi ?? new HttpApi(definition, stages, backends, tokens);
  announceUnmodelled(definition, stages[0], backends, report);
  const apiServer = createServer({ keepAliveTimeout: 0, maxHeaderSize: MAX_HEADER_BYTES }, (request, response) =>
    serve(api, { request, response }, clock, report),
  );
  // Listening comes last, so that whoever polls the port finds the functions warm.
  const ready: Tables = { dynamoDbEndpoint: services, tableNames: tables.map(({ ref }) => ref) };
  const authorizerArns = definition.methods.flatMap(({ authorizer }) => functionArnIn(authorizer?.AuthorizerUri) ?? []);
  const backendArns = definition.methods.flatMap(({ integration }) => functionArnIn(integration.Uri) ?? []);
  await Promise.all([functions.warm(authorizerArns, backendArns), options.prepare?.(ready)]);
  const url = await listen(apiServer, port);
  cleanups.push(() => closeServer(apiServer));

  return {
    url,
    ...ready,
    methods: definition.methods.map((method) => ({
      key: methodName(method),
      authorizationType: method.authorizationType,
      functions: [method.authorizer?.AuthorizerUri, method.integration.Uri].flatMap(
        (uri) => functions.resourceOf(functionArnIn(uri) ?? '') ?? [],
      ),
    })),
    conditions,
    outputs: assembly.stacks.flatMap((stack) => stack.outputs()),
    apiKeys: restApi?.usagePlans.keys ?? [],
    signToken: async (claims) => tokens.sign(claims),
    events: bus.events,
    async putEvent(Source, DetailType, detail) {
      const { account = '', region = '' } = assembly.stacks[0] ?? {};
      await bus.put({ Source, DetailType, Detail: JSON.stringify(detail) }, { account, region }).delivered;
    },
    notices: report.notices,
    killWorkers: (logicalId) => functions.killWorkers(logicalId),
  };
}

function logOwnLines(line: string, functionLogicalId?: string): void {
  if (functionLogicalId === undefined) process.stderr.write(`${line}\n`);
}

function requireInteger(option: string, value: number, min: number, max: number): void {
  if (Number.isInteger(value) && value >= min && value <= max) return;
  throw new Error(`${option} is ${value}. Use a whole number from ${min} to ${max}.`);
}
