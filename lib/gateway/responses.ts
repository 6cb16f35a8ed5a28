import type { CfnResource } from 'aws-cdk-lib';
import { CfnGatewayResponse } from 'aws-cdk-lib/aws-apigateway';
import type { Construct } from 'constructs';
import type { ResponseTemplate } from '../../core/policy/proxy';
import { withoutPrefix } from '../inventory/api-method';
import type { Inventory } from '../inventory/inventory';
import type { OpenApiResponse } from '../inventory/openapi-methods';
import { overrideAt, setProperty } from '../inventory/template-writer';
import type { ResponseSpec } from './answers';
import { ALLOW_CREDENTIALS, ALLOW_ORIGIN, type Cors, corsHeaders, exposing, findHeader, type Headers } from './cors';

export const RESPONSES_EXTENSION = 'x-amazon-apigateway-gateway-responses';
const HEADER = 'gatewayresponse.header.';
const JSON_TYPE = 'application/json';
const NATIVE_TEMPLATES = { [JSON_TYPE]: '{"message":$context.error.messageString}' };

interface GatewayResponse {
  readonly statusCode: string;
  readonly responseParameters: Record<string, string>;
  readonly responseTemplates: Record<string, string>;
}

/** By response type. */
export type GatewayResponses = Readonly<Record<string, GatewayResponse>>;

interface ExistingResponse extends OpenApiResponse {
  readonly type: string;
  /** Absent for a response in the OpenAPI definition. */
  readonly resource?: CfnResource;
}

interface ResponseProperties {
  readonly ResponseType: string;
  readonly StatusCode?: string;
  readonly ResponseParameters?: Record<string, string>;
  readonly ResponseTemplates?: Record<string, string>;
}

export function existingResponses(inventory: Inventory): ExistingResponse[] {
  const separate = inventory.resources('AWS::ApiGateway::GatewayResponse').map((resource) => {
    const properties = inventory.reader.properties<ResponseProperties>(resource);
    return {
      resource,
      type: properties.ResponseType,
      statusCode: properties.StatusCode,
      responseParameters: properties.ResponseParameters,
      responseTemplates: properties.ResponseTemplates,
    };
  });
  const inline = Object.entries(inventory.document?.[RESPONSES_EXTENSION] ?? {});
  return [...separate, ...inline.map(([type, response]) => ({ ...response, type }))];
}

/** How the user has customized the answer to a call that Lambda does not take, if at all. */
export function rejectionOf(inventory: Inventory): ResponseTemplate | undefined {
  const existing = existingResponses(inventory);
  const [own] = ['API_CONFIGURATION_ERROR', 'DEFAULT_5XX'].flatMap((name) =>
    existing.filter(({ type }) => type === name),
  );
  if (!own) return undefined;
  const headers = withoutPrefix(HEADER, own.responseParameters);
  return inventory.reader.restore({
    statusCode: Number(own.statusCode) || undefined,
    headers,
    bodies: own.responseTemplates,
  });
}

/** The limiter's answers, merged with what the user's own responses say. */
export function mergedResponses(inventory: Inventory, answers: readonly ResponseSpec[], cors?: Cors): GatewayResponses {
  return mapAnswers(inventory, answers, (answer, before, own) => {
    const remapped = answer.status !== answer.nativeStatus;
    const statusCode = remapped ? answer.status : String(own?.statusCode ?? answer.status);
    // A body written for a 403 or a 500 would mislead under the new status. A 401 means what it always did.
    const source = answer.type === 'UNAUTHORIZED' ? before : own;
    const fits = !answer.bodyIsChosen && (!remapped || String(own?.statusCode) === answer.status);
    const kept = fits && Object.keys(source?.responseTemplates ?? {}).length > 0 ? source : undefined;

    const theirs = withoutPrefix(HEADER, before.responseParameters);
    const dynamic = answer.type === 'ACCESS_DENIED';
    const headers = withCors(dynamic ? overlay(theirs, answer.headers) : overlay(answer.headers, theirs), cors);
    const exposed = findHeader(headers, ALLOW_ORIGIN) ? exposing(headers, Object.keys(answer.headers)) : {};
    return {
      statusCode,
      responseParameters: Object.fromEntries(
        Object.entries({ ...headers, ...exposed }).map(([name, value]) => [HEADER + name, value]),
      ),
      responseTemplates: kept?.responseTemplates ?? { [JSON_TYPE]: answer.body },
    };
  });
}

/**
 * What the API answered before the limiter. CloudFormation deletes resources only after the new deployment has been
 * taken, so the limiter's responses have to be rewritten; deleted ones would live on in the stage.
 */
export function restoredResponses(inventory: Inventory, answers: readonly ResponseSpec[]): GatewayResponses {
  return mapAnswers(inventory, answers, (answer, before, own) =>
    own
      ? undefined
      : {
          statusCode: String(before.statusCode ?? answer.nativeStatus),
          responseParameters: before.responseParameters ?? {},
          responseTemplates: before.responseTemplates ?? NATIVE_TEMPLATES,
        },
  );
}

/** Edits the user's response of each type in place, or adds one. Returns the resources that hold them. */
export function writeResponses(scope: Construct, inventory: Inventory, responses: GatewayResponses): CfnResource[] {
  const existing = existingResponses(inventory);
  return Object.entries(inventory.reader.restore(responses)).flatMap(([type, response]) => {
    const resources = existing.flatMap((other) => (other.type === type && other.resource) || []);
    for (const resource of resources) {
      setProperty(resource, 'StatusCode', response.statusCode);
      setProperty(resource, 'ResponseParameters', response.responseParameters);
      setProperty(resource, 'ResponseTemplates', response.responseTemplates);
    }
    if (inventory.resource && inventory.document) {
      // Updating a definition erases the responses that are not in it.
      writeInline(inventory.resource, type, response, inventory.document[RESPONSES_EXTENSION]?.[type]);
      return resources;
    }
    if (resources.length > 0) return resources;
    const restApiId = inventory.api.restApiId;
    return new CfnGatewayResponse(scope, `Response-${type}`, { restApiId, responseType: type, ...response });
  });
}

function writeInline(api: CfnResource, type: string, response: GatewayResponse, before: OpenApiResponse = {}): void {
  const at = ['Body', RESPONSES_EXTENSION, type];
  overrideAt(api, [...at, 'statusCode'], response.statusCode);
  for (const field of ['responseParameters', 'responseTemplates'] as const) {
    for (const key of Object.keys({ ...before[field], ...response[field] })) {
      overrideAt(api, [...at, field, key], response[field][key]);
    }
  }
}

/** `before` is what the type answered until now: the user's `own` response, or the default that it fell back to. */
function mapAnswers(
  inventory: Inventory,
  answers: readonly ResponseSpec[],
  map: (answer: ResponseSpec, before: OpenApiResponse, own?: OpenApiResponse) => GatewayResponse | undefined,
): GatewayResponses {
  const existing = existingResponses(inventory);
  const entries = answers.flatMap((answer) => {
    const own = existing.find(({ type }) => type === answer.type);
    const fallback = existing.find(({ type }) => type === `DEFAULT_${answer.nativeStatus[0]}XX`);
    const response = map(answer, own ?? fallback ?? {}, own);
    return response ? [[answer.type, response] as const] : [];
  });
  return Object.fromEntries(entries);
}

function withCors(headers: Headers, cors: Cors | undefined): Headers {
  if (!cors || (!cors.explicit && findHeader(headers, ALLOW_ORIGIN))) return headers;
  // Credentials that were allowed for the user's own origin must not carry over to an echoed one.
  const others = Object.entries(headers).filter(([name]) => name.toLowerCase() !== ALLOW_CREDENTIALS.toLowerCase());
  return overlay(Object.fromEntries(others), corsHeaders(cors));
}

function overlay(under: Headers, over: Headers): Headers {
  return { ...Object.fromEntries(Object.entries(under).filter(([name]) => !findHeader(over, name))), ...over };
}
