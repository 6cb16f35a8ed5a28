import { devNull } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import type { Resource } from '../assembly/stack';
import { requireLoopbackUrl } from '../loopback-http';
import { mapValues, type StringMap } from '../values';
import type { FunctionProperties } from './function-code';

export interface Endpoints {
  readonly services: string;
  readonly dynamoDb: string;
}

interface Sandbox {
  readonly directory: string;
  /** Stands for /opt. */
  readonly layers: string;
  readonly accessKeyId: string;
  readonly endpoints: Endpoints;
  readonly extraVariables: StringMap;
}

const ENDPOINT_VARIABLE = /^AWS_ENDPOINT_URL/;
const CREDENTIAL_VARIABLE =
  /^AWS_(ACCESS_KEY|SECRET_|SESSION_|PROFILE|CONFIG_FILE|SHARED_|CONTAINER_|WEB_IDENTITY_|EC2_METADATA_|IGNORE_CONFIGURED_)/;

export function checkExtraVariables(variables: StringMap): void {
  for (const [name, value] of Object.entries(variables)) {
    if (ENDPOINT_VARIABLE.test(name)) requireLoopbackUrl(`environment.${name}`, value);
    if (CREDENTIAL_VARIABLE.test(name)) {
      throw new Error(`environment.${name} is not allowed, because functions only get dummy credentials. Remove it.`);
    }
  }
}

/** Built from nothing: no variable of the developer's own reaches a function. */
export function functionEnvironment(
  { ref, stack, properties }: Resource<FunctionProperties>,
  sandbox: Sandbox,
): StringMap {
  const declared = Object.entries(mapValues(properties.Environment?.Variables ?? {}, String)).filter(
    ([name]) => !ENDPOINT_VARIABLE.test(name) && !CREDENTIAL_VARIABLE.test(name),
  );
  return {
    PATH: dirname(process.execPath),
    HOME: sandbox.directory,
    NODE_PATH: [join(sandbox.layers, 'nodejs/node_modules'), sdkModulesDirectory()].join(delimiter),
    PYTHONPATH: join(sandbox.layers, 'python'),
    TZ: 'UTC',
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
    ...Object.fromEntries(declared),
    _HANDLER: properties.Handler ?? '',
    LAMBDA_TASK_ROOT: sandbox.directory,
    AWS_EXECUTION_ENV: `AWS_Lambda_${properties.Runtime}`,
    AWS_LAMBDA_FUNCTION_NAME: ref,
    AWS_LAMBDA_FUNCTION_VERSION: '$LATEST',
    AWS_LAMBDA_FUNCTION_MEMORY_SIZE: String(properties.MemorySize ?? 128),
    AWS_LAMBDA_LOG_GROUP_NAME: `/aws/lambda/${ref}`,
    AWS_LAMBDA_LOG_STREAM_NAME: 'local',
    AWS_REGION: stack.region,
    AWS_DEFAULT_REGION: stack.region,
    AWS_ACCESS_KEY_ID: sandbox.accessKeyId,
    AWS_SECRET_ACCESS_KEY: 'local',
    AWS_CONFIG_FILE: devNull,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_ENDPOINT_URL: sandbox.endpoints.services,
    AWS_ENDPOINT_URL_LAMBDA: sandbox.endpoints.services,
    AWS_ENDPOINT_URL_DYNAMODB: sandbox.endpoints.dynamoDb,
    ...sandbox.extraVariables,
  };
}

/** Lambda's runtime supplies the AWS SDK. Here the copy installed with this package stands in for it. */
export function sdkModulesDirectory(): string {
  try {
    return join(require.resolve('@aws-sdk/client-dynamodb/package.json'), '../../..');
  } catch {
    return '';
  }
}
