import type { Duration } from 'aws-cdk-lib';
import { Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Architecture, Function as LambdaFunction } from 'aws-cdk-lib/aws-lambda';
import type { RetentionDays } from 'aws-cdk-lib/aws-logs';
import type { Construct } from 'constructs';
import { ADMIN_SETTINGS } from '../../core/policy/table-keys';
import type { Descriptor } from '../descriptor';
import { acknowledgePinnedRuntime, NODE_RUNTIME } from '../node-runtime';
import { createLogGroup } from './enforcer-function';
import { LateCode } from './late-code';

interface DescriptorFunctionOptions {
  readonly bundle: string;
  readonly description: string;
  readonly timeout: Duration;
  readonly functionName?: string;
  readonly logRetention?: RetentionDays;
}

/** One of our functions that works from the limiter's descriptor. Its role may only write its own logs. */
export function createDescriptorFunction(
  scope: Construct,
  descriptor: Descriptor,
  { bundle, logRetention, ...props }: DescriptorFunctionOptions,
): LambdaFunction {
  const { plans, limits, planLimits, redis: _redis, ...location } = descriptor.brief;
  const logGroup = createLogGroup(scope, logRetention);
  const role = new Role(scope, 'Role', { assumedBy: new ServicePrincipal('lambda.amazonaws.com') });
  logGroup.grantWrite(role);
  const code = new LateCode();
  const handler = new LambdaFunction(scope, 'Function', {
    ...props,
    runtime: NODE_RUNTIME,
    architecture: Architecture.ARM_64,
    handler: 'index.handler',
    code,
    memorySize: 512,
    environment: { [ADMIN_SETTINGS.variable]: JSON.stringify(location) },
    role,
    logGroup,
  });
  descriptor.whenComplete((policy) =>
    code.stage(handler, bundle, { [ADMIN_SETTINGS.file]: JSON.stringify({ plans, limits, planLimits, policy }) }),
  );
  acknowledgePinnedRuntime(handler);
  return handler;
}
