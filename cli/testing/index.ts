import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import type { LimiterDescriptor } from '../../core/policy/table-keys';
import { checkOptionNames, quote, wholeNumber } from '../../core/validate';
import { type BusEvent, type Gateway, startGateway } from '../../local';
// Through the package's entry, which this one does not bundle: a copy's errors would fail `instanceof`.
import { TenantAdmin } from '../../runtime';
import { descriptorsOf } from '../descriptors';

/** A CDK `App` or `Stage`. */
export interface Synthesizable {
  synth(): { readonly directory: string };
}

export interface TestGatewayOptions {
  /** Which API to serve, by name, logical id, stack name or `stack/logicalId`. @default - the only REST API, else the only HTTP API */
  readonly api?: string;
  /** Where the clock starts. It runs on from there. @default - now */
  readonly startAt?: Date;
  /** Instances of each function, which take turns. @default 1 */
  readonly workers?: number;
  /** Added to every function's environment. @default - nothing */
  readonly environment?: Readonly<Record<string, string>>;
}

export interface LogLine {
  readonly line: string;
  /** The logical id of the function that wrote it. Absent for the gateway's own. */
  readonly source?: string;
}

/** An app's API and its limiter, running on this machine. */
export interface TestGateway {
  /** Without a trailing slash. */
  readonly url: string;
  /** On the gateway's table and clock. It keeps working while the table is down. */
  readonly admin: TenantAdmin;
  readonly descriptor: LimiterDescriptor;
  /** The stacks' outputs. */
  readonly outputs: readonly { readonly stack: string; readonly key: string; readonly value: unknown }[];
  /** API Gateway's own keys that the app defines, such as those of `addTenant`. */
  readonly apiKeys: readonly { readonly logicalId: string; readonly value: string }[];
  /** Has all the app's tables, and takes any credentials. */
  readonly dynamoDbEndpoint: string;
  /**
   * The latest 10,000 lines. A function's error is logged by its type alone, since its message may quote a credential.
   */
  readonly logs: readonly LogLine[];
  /** The latest 10,000 events sent to EventBridge, such as those of quota thresholds. */
  readonly events: readonly BusEvent[];
  /** What the app uses that is not modelled. */
  readonly notices: readonly string[];
  now(): Date;
  /** Moves the clock of the gateway, of Node functions and of `admin` forward: by milliseconds, or to a date. */
  advance(to: number | Date): void;
  /** A token that API Gateway's own JWT or Cognito authorizer takes. Its issuer, audience and expiry are filled in. */
  tokenFor(claims: Readonly<Record<string, unknown>>): Promise<string>;
  /** Sends an event to EventBridge, such as a payment's, and resolves once the functions that it triggers have run. */
  putEvent(source: string, detailType: string, detail?: object): Promise<void>;
  /** Has the limiter's table turn away every call of a function. */
  takeTableDown(): void;
  bringTableUp(): void;
  /** Ends every instance, so that the next requests meet cold ones, which remember nothing. */
  restartFunctions(): Promise<void>;
  /** Ends every process and closes every connection. */
  stop(): Promise<void>;
}

const MAX_LOG_LINES = 10_000;
const MAX_ADVANCE_MS = 100 * 366 * 86_400_000;

/** Serves an app, or the directory that `cdk synth` wrote, on 127.0.0.1 with the real functions and an empty table. */
export async function startTestGateway(
  app: Synthesizable | string,
  given: TestGatewayOptions = {},
): Promise<TestGateway> {
  checkOptionNames('startTestGateway()', given, ['api', 'startAt', 'workers', 'environment']);
  const { startAt, workers = 1, ...options } = given;
  const assemblyDir = directoryOf(app);
  const clockOffsetMs = startAt === undefined ? 0 : timeOf('"startAt"', startAt) - Date.now();
  const logs: LogLine[] = [];
  const log = (line: string, source?: string): void => {
    if (logs.push({ line, source }) > MAX_LOG_LINES) logs.shift();
  };
  const gateway = await startGateway({ ...options, assemblyDir, workers, clockOffsetMs, log });
  try {
    return controlling(gateway, descriptorsOf(gateway, assemblyDir)[0], logs);
  } catch (error) {
    await gateway.close();
    throw error;
  }
}

function controlling(gateway: Gateway, descriptor: LimiterDescriptor, logs: readonly LogLine[]): TestGateway {
  const { url, dynamoDbEndpoint, conditions, events, notices, outputs, apiKeys } = gateway;
  const credentials = { accessKeyId: 'local', secretAccessKey: 'local' };
  const client = new DynamoDBClient({ endpoint: dynamoDbEndpoint, region: 'us-east-1', credentials });
  const clock = (): number => Date.now() + conditions.clockOffsetMs;
  return {
    ...{ url, dynamoDbEndpoint, descriptor, logs, events, notices, outputs, apiKeys },
    admin: new TenantAdmin({ ...descriptor, client, clock }),
    now: () => new Date(clock()),
    advance(to) {
      const ms = typeof to === 'number' ? to : timeOf('The time to advance to', to) - clock();
      if (ms < 0) {
        throw new RangeError(`The clock is at ${new Date(clock()).toISOString()}, and cannot go back. Set "startAt".`);
      }
      conditions.clockOffsetMs += wholeNumber('The milliseconds to advance by', ms, 0, MAX_ADVANCE_MS);
    },
    takeTableDown() {
      for (const name of [descriptor.tableName, descriptor.regional?.tableName])
        if (name) conditions.tablesDown.add(name);
    },
    putEvent: (source, detailType, detail = {}) => gateway.putEvent(source, detailType, detail),
    tokenFor: gateway.signToken,
    bringTableUp: () => conditions.tablesDown.clear(),
    restartFunctions: () => gateway.killWorkers(),
    stop() {
      client.destroy();
      return gateway.close();
    },
  };
}

function directoryOf(app: Synthesizable | string): string {
  if (typeof app === 'string') return app;
  if (typeof app?.synth === 'function') return app.synth().directory;
  throw new TypeError('This is no app. Pass the CDK App, not one of its stacks, or the path of its cdk.out.');
}

function timeOf(what: string, date: Date): number {
  const time = date?.getTime?.();
  if (!Number.isFinite(time)) throw new TypeError(`${what} is ${quote(date)}. Pass a valid Date.`);
  return time;
}
