import * as cdk from 'aws-cdk-lib';
import type { IConstruct } from 'constructs';

/* What the supported versions of the CDK spell differently. */

/** A rule of cdk-nag, such as `AwsSolutions-L1` or `AwsSolutions-IAM5[Resource::*]`, and why it does not apply. */
interface Acknowledgment {
  readonly id: string;
  readonly reason: string;
}

interface NewerCdk {
  readonly Validations?: { of(scope: IConstruct): { acknowledge?(rule: Acknowledgment): void } };
}

interface NewerResource {
  addResourceDependency?(target: cdk.CfnResource): void;
}

interface NewerStack {
  addStackDependency?(target: cdk.Stack): void;
}

/** Newer versions print a deprecation warning for `addDependency`. */
export function addDependency(resource: cdk.CfnResource, target: cdk.CfnResource): void {
  const newer = resource as NewerResource;
  if (newer.addResourceDependency) newer.addResourceDependency(target);
  else resource.addDependency(target);
}

export function addStackDependency(stack: cdk.Stack, target: cdk.Stack): void {
  const newer = stack as NewerStack;
  if (newer.addStackDependency) newer.addStackDependency(target);
  else stack.addDependency(target);
}

/** Tells cdk-nag that a rule does not apply to the resources in `scope`. */
export function acknowledge(scope: IConstruct, rule: Acknowledgment): void {
  const validations = (cdk as NewerCdk).Validations?.of(scope);
  if (validations?.acknowledge) validations.acknowledge(rule);
  else for (const child of scope.node.findAll()) if (cdk.CfnResource.isCfnResource(child)) suppress(child, rule);
}

/** A CDK without acknowledgments goes with cdk-nag 2, which reads each resource's metadata. */
function suppress(resource: cdk.CfnResource, { id, reason }: Acknowledgment): void {
  const [rule, finding] = id.split(/[[\]]/);
  const metadata: { rules_to_suppress?: object[] } = resource.getMetadata('cdk_nag') ?? {};
  const suppression = { id: rule, reason, applies_to: finding === undefined ? undefined : [finding] };
  resource.addMetadata('cdk_nag', { rules_to_suppress: [...(metadata.rules_to_suppress ?? []), suppression] });
}
