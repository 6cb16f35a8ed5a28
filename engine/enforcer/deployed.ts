import { join } from 'node:path';
import { POLICY_FILE, TABLE_NAME_VARIABLE } from '../../core/policy';
import { logUsage } from '../limiter/usage-incident';
import { loadPolicy, requiredVariable } from '../load-policy';
import { createReporter } from '../metrics/reporter';
import { leanClient } from '../stores/dynamodb/lean-client';
import type { InstanceOptions, StoreFactory } from './api-instance';

/** What the authorizer or a proxy finds beside its bundle and in its environment, when Lambda loads it. */
export function deployedOptions(createStore?: StoreFactory): InstanceOptions {
  const policy = loadPolicy(join(__dirname, POLICY_FILE));
  const name = policy.serviceName ?? process.env.AWS_LAMBDA_FUNCTION_NAME ?? policy.keyPrefix;
  return {
    policy,
    client: leanClient(policy.storeTimeoutMs),
    tableName: requiredVariable(TABLE_NAME_VARIABLE),
    report: createReporter(policy.metrics, name),
    reportUsage: (incident) => logUsage(incident, policy.metrics && name),
    clock: Date.now,
    createStore,
  };
}
