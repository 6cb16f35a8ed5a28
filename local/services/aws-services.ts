import type { IncomingMessage, ServerResponse } from 'node:http';
import { functionArn } from '../assembly/physical-names';
import type { Resource } from '../assembly/stack';
import type { Tokens } from '../callers/tokens';
import type { Conditions } from '../conditions';
import { messageOf, NotModelledError } from '../errors';
import { type LambdaFunction, type LambdaFunctions, MAX_PAYLOAD_BYTES } from '../functions/lambda-functions';
import type { Permissions } from '../iam/permissions';
import { jsonReply, type Reply, readBody, writeReply } from '../loopback-http';
import type { Log } from '../report';
import { isRecord, parseJson } from '../values';
import { dynamoDbAccesses } from './dynamodb-access';
import type { DynamoDbEngine, TableProperties } from './dynamodb-engine';
import type { EventBus, EventEntry } from './event-bus';

interface ServiceParts {
  readonly engine: DynamoDbEngine;
  readonly bus: EventBus;
  readonly tables: readonly Resource<TableProperties>[];
  readonly functions: LambdaFunctions;
  readonly permissions: Permissions;
  readonly conditions: Conditions;
  readonly tokens: Tokens;
  readonly log: Log;
}

const MAX_REQUEST_BYTES = 16 * 1024 * 1024;

/**
 * What functions reach in place of AWS: DynamoDB, PutEvents and Lambda's Invoke, under the calling function's role.
 * Any other access key is the developer's, and may use the first two freely. `POST /token` signs the claims in its body.
 */
export class AwsServices {
  constructor(private readonly parts: ServiceParts) {}

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    try {
      writeReply(response, await this.answer(request));
    } catch (error) {
      if (!response.destroyed) this.parts.log(messageOf(error));
      const [status, type] = error instanceof NotModelledError ? [501, 'NotModelled'] : [500, 'InternalServerError'];
      writeReply(response, errorReply(status, type, messageOf(error)));
    }
  }

  private async answer(request: IncomingMessage): Promise<Reply> {
    const body = await readBody(request, MAX_REQUEST_BYTES);
    if (!body) return tooLarge(MAX_REQUEST_BYTES);
    if (request.method === 'POST' && request.url === '/token') return this.signToken(body);
    const [accessKeyId, , , service] =
      /Credential=([^,]+)/.exec(request.headers.authorization ?? '')?.[1]?.split('/') ?? [];
    if (!accessKeyId) return errorReply(400, 'MissingAuthenticationTokenException', 'Sign the request, with any key.');
    const caller = this.parts.functions.withAccessKey(accessKeyId);

    const operation = /^DynamoDB_20120810\.(\w+)$/.exec(String(request.headers['x-amz-target']))?.[1];
    if (operation) return this.callDynamoDb(operation, body, caller);
    if (request.headers['x-amz-target'] === 'AWSEvents.PutEvents') return this.putEvents(body, caller);

    const url = new URL(request.url ?? '/', 'http://127.0.0.1');
    const name = /^\/2015-03-31\/functions\/([^/]+)\/invocations$/.exec(url.pathname)?.[1];
    if (!name || !caller)
      throw new NotModelledError(`this call to ${service}: only DynamoDB, PutEvents, and Invoke by a function`);
    const type = request.headers['x-amz-invocation-type'] ?? 'RequestResponse';
    if (type !== 'RequestResponse') throw new NotModelledError(`the invocation type ${type}`);
    const qualifier = url.searchParams.get('Qualifier');
    const arn = functionArn(decodeURIComponent(name), caller.resource.stack) + (qualifier ? `:${qualifier}` : '');
    return this.invoke(arn, body, caller);
  }

  private async signToken(body: Buffer): Promise<Reply> {
    const claims = parseJson(body.toString());
    if (!isRecord(claims))
      return errorReply(400, 'SerializationException', 'Send claims as JSON, such as {"sub":"demo"}.');
    return { status: 200, headers: [], body: await this.parts.tokens.sign(claims) };
  }

  private async callDynamoDb(operation: string, body: Buffer, caller?: LambdaFunction): Promise<Reply> {
    const input = parseJson(body.toString());
    if (!isRecord(input)) return errorReply(400, 'SerializationException', 'The body is not a JSON object.');
    if (caller) {
      const { stack, properties } = caller.resource;
      const tables = {
        declared: this.parts.tables,
        arnPrefix: `arn:aws:dynamodb:${stack.region}:${stack.account}:table/`,
      };
      const accesses = dynamoDbAccesses(operation, input, tables);
      const refused = accesses.find((access) => !this.parts.permissions.roleMay(properties.Role, access));
      if (refused) return this.accessDenied(400, caller, refused.action, refused.resource);
      const isDown = (name: string): boolean => accesses.some(({ resource }) => resource === tables.arnPrefix + name);
      if ([...this.parts.conditions.tablesDown].some(isDown)) {
        return errorReply(400, 'ThrottlingException', 'The table has been taken down.');
      }
    }
    return this.parts.engine.call(operation, body);
  }

  private putEvents(body: Buffer, caller?: LambdaFunction): Reply {
    const { bus, permissions, tables } = this.parts;
    const { Entries } = JSON.parse(body.toString()) as { Entries: EventEntry[] };
    const { region = '', account = '' } = (caller?.resource ?? tables[0])?.stack ?? {};
    const resource = `arn:aws:events:${region}:${account}:event-bus/default`;
    const access = {
      action: 'events:PutEvents',
      resource,
      keys: { 'events:source': Entries.map(({ Source }) => Source) },
    };
    if (caller && !permissions.roleMay(caller.resource.properties.Role, access)) {
      return this.accessDenied(400, caller, access.action, resource);
    }
    return jsonReply(200, {
      FailedEntryCount: 0,
      Entries: Entries.map((entry) => ({ EventId: bus.put(entry, { account, region }).id })),
    });
  }

  private async invoke(arn: string, body: Buffer, caller: LambdaFunction): Promise<Reply> {
    const { functions, permissions } = this.parts;
    if (!permissions.roleMayInvoke(caller.resource.properties.Role, arn)) {
      return this.accessDenied(403, caller, 'lambda:InvokeFunction', arn);
    }
    if (!functions.has(arn)) return errorReply(404, 'ResourceNotFoundException', `Function not found: ${arn}`);
    if (body.length > MAX_PAYLOAD_BYTES) return tooLarge(MAX_PAYLOAD_BYTES);
    const { status, payload } = await functions.invoke(arn, body.toString() || '{}');
    if (status === 'throttled') return errorReply(429, 'TooManyRequestsException', 'Rate Exceeded.');
    return { status: 200, headers: status === 'failed' ? [['X-Amz-Function-Error', 'Unhandled']] : [], body: payload };
  }

  private accessDenied(status: number, { resource }: LambdaFunction, action: string, target: string): Reply {
    const message = `The role of ${resource.logicalId} is not authorized to perform: ${action} on resource: ${target}`;
    this.parts.log(message);
    return errorReply(status, 'AccessDeniedException', message);
  }
}

function tooLarge(maxBytes: number): Reply {
  return errorReply(413, 'RequestTooLargeException', `The request is over ${maxBytes} bytes.`);
}

function errorReply(status: number, type: string, message: string): Reply {
  return jsonReply(status, { __type: type, message }, [['x-amzn-ErrorType', type]]);
}
