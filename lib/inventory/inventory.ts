import { AspectPriority, Aspects, CfnResource, Stack } from 'aws-cdk-lib';
import { type IRestApi, ResourceBase } from 'aws-cdk-lib/aws-apigateway';
import { Construct, type IConstruct } from 'constructs';
import { isRecord } from '../../core/json';
import { parsePattern } from '../../core/routes/pattern';
import { quote } from '../../core/validate';
import { type ApiMethod, route } from './api-method';
import { carryConditions, conditionProblems } from './conditions';
import { type OpenApi, openApiMethods } from './openapi-methods';
import { resourceMethods } from './resource-methods';
import { isDeployTime, TemplateReader } from './template-reader';

interface ApiProperties {
  readonly Body?: OpenApi | string;
  readonly BodyS3Location?: unknown;
  readonly CloneFrom?: string;
  readonly Policy?: unknown;
  readonly ApiKeySourceType?: string;
  readonly Parameters?: Readonly<Record<string, string>>;
}

export interface ApiStage {
  readonly name: string;
  readonly stack: Stack;
  /** Absent for an imported stage. */
  readonly resource?: CfnResource;
}

/** What the app says about one API of either kind, at one moment. */
export interface ApiInventory {
  readonly api: IConstruct;
  readonly reader: TemplateReader;
  readonly apiId: string;
  /** Absent for an imported API. */
  readonly resource?: CfnResource;
  /** Whether the app defines all of the API's methods. */
  readonly complete: boolean;
  readonly methods: readonly ApiMethod[];
  /** The snapshots that the app takes of it. */
  readonly deployments: readonly CfnResource[];
}

/** That of a REST API. */
export class Inventory implements ApiInventory {
  readonly reader: TemplateReader;
  readonly apiId: string;
  readonly resource?: CfnResource;
  readonly properties: ApiProperties;
  /** The API's OpenAPI definition, if it is inline. */
  readonly document?: OpenApi;
  /** Whether the API has an OpenAPI definition that synth cannot read. */
  readonly hasHiddenDocument: boolean;
  readonly complete: boolean;
  readonly methods: readonly ApiMethod[];
  readonly stages: readonly ApiStage[];

  constructor(
    readonly api: IRestApi,
    externalMethods: readonly string[] = [],
  ) {
    const reader = new TemplateReader(api);
    this.reader = reader;
    this.apiId = reader.text(api.restApiId);
    this.resource = reader.resources('AWS::ApiGateway::RestApi').find(({ ref }) => reader.text(ref) === this.apiId);
    this.properties = this.resource ? reader.properties<ApiProperties>(this.resource) : {};

    const { Body, BodyS3Location, CloneFrom } = this.properties;
    this.document = isReadable(Body) ? Body : undefined;
    this.hasHiddenDocument = !this.document && (Body ?? BodyS3Location) !== undefined;
    this.complete = this.resource !== undefined && !this.hasHiddenDocument && CloneFrom === undefined;
    const defined = [...this.documentMethods(), ...resourceMethods(reader, this.apiId, this.knownPaths())];
    this.methods = [...defined, ...this.undefinedMethods(externalMethods, defined)];
    this.stages = this.findStages();
  }

  get deployments(): CfnResource[] {
    return this.resources('AWS::ApiGateway::Deployment');
  }

  /** The API's resources of a CloudFormation type that has a `RestApiId`. */
  resources(type: string): CfnResource[] {
    const { reader, apiId } = this;
    return reader.resources(type).filter((r) => reader.properties<{ RestApiId?: string }>(r).RestApiId === apiId);
  }

  /** Methods that get the id of their API from a parameter or an import, and so may be this API's. */
  strayMethods(): CfnResource[] {
    const { reader } = this;
    const apis = reader.resources('AWS::ApiGateway::RestApi').flatMap((api) => [api.ref, api.getAtt('RestApiId')]);
    const apiIds = apis.map((id) => reader.text(id));
    return reader.resources('AWS::ApiGateway::Method').filter((method) => {
      const { RestApiId = '' } = reader.properties<{ RestApiId?: string }>(method);
      const isOwn = (): boolean => this.methods.some(({ definition }) => definition?.resource === method);
      return isDeployTime(RestApiId) && !apiIds.includes(RestApiId) && !isOwn();
    });
  }

  requireStages(purpose: string): readonly ApiStage[] {
    if (this.stages.length > 0) return this.stages;
    throw new Error(
      `The API has no stage for ${purpose}. Define a Stage in this app, or set "api.deploymentStage" to Stage.fromStageAttributes().`,
    );
  }

  private documentMethods(): ApiMethod[] {
    if (!this.resource || !this.document) return [];
    const basePath = this.properties.Parameters?.basepath ?? 'ignore';
    if (basePath === 'ignore') return openApiMethods(this.resource, this.document);
    throw new Error(
      `The API imports its definition with basepath=${quote(basePath)}, which moves its routes. Write the full paths in the definition instead.`,
    );
  }

  private undefinedMethods(keys: readonly string[], defined: readonly ApiMethod[]): ApiMethod[] {
    if (keys.length > 0 && this.complete) {
      throw new Error('This app defines all the methods of the API, so they are found. Remove "externalMethods".');
    }
    return keys
      .map((key) => {
        if (key.includes('*')) {
          throw new Error(`The external method ${quote(key)} has a "*". Spell it as the API does: "ANY /{proxy+}".`);
        }
        const path = key.slice(key.indexOf('/')).trim();
        return { ...route(parsePattern(key).verb, path.replace(/(.)\/$/, '$1')), scopes: [], apiKeyRequired: false };
      })
      .filter(({ key }) => !defined.some((method) => method.key === key));
  }

  private knownPaths(): Map<string, string> {
    const { reader } = this;
    const paths = new Map<string, string>();
    for (const construct of this.api.node.root.node.findAll()) {
      if (!(construct instanceof ResourceBase) || CfnResource.isCfnResource(construct.node.defaultChild)) continue;
      if (reader.text(construct.api.restApiId) !== this.apiId) continue;
      paths.set(reader.read<string>(construct.resourceId, construct), construct.path);
    }
    // A handle on part of an API often gives a deeper resource as its root, so the app's own resources prevail.
    for (const { ref } of reader.resources('AWS::ApiGateway::Resource')) paths.delete(reader.text(ref));
    if (this.resource) paths.set(reader.text(this.resource.getAtt('RootResourceId')), '/');
    return paths;
  }

  private findStages(): ApiStage[] {
    const stages = this.resources('AWS::ApiGateway::Stage');
    if (stages.length > 0) return stages.map((resource) => ({ name: resource.ref, stack: resource.stack, resource }));
    const imported = this.api.deploymentStage;
    return imported ? [{ name: imported.stageName, stack: Stack.of(imported) }] : [];
  }
}

function isReadable(body: OpenApi | string | undefined): body is OpenApi {
  if (typeof body !== 'object') return false;
  return isRecord(body.paths ?? {}) && !('Fn::Transform' in body) && !('Fn::Transform' in (body.paths ?? {}));
}

interface InventoryHooks<T> {
  /** Changes the API. Runs once, when synthesis starts, so that it sees methods added after the construct. */
  readonly apply: (inventory: T) => void;
  /** Runs after all Aspects, and returns a problem for whatever escaped or undid `apply`. */
  readonly audit: (inventory: T) => string[];
}

/** The one Aspect of this library. */
export function withInventory<T extends Pick<Inventory, 'reader'>>(
  owner: IConstruct,
  take: () => T,
  { apply, audit }: InventoryHooks<T>,
): void {
  let started = false;
  let failure: Error | undefined;
  const visit = (node: IConstruct): void => {
    if (node !== owner) return;
    // A second synth visits again, and must neither repeat the changes nor pass after the first failed.
    if (!started) {
      started = true;
      try {
        apply(take());
        carryConditions(scopesOf(owner), new TemplateReader(owner));
      } catch (cause) {
        failure = new Error(`[${owner.node.path}] ${cause instanceof Error ? cause.message : cause}`, { cause });
      }
    }
    if (failure) throw failure;
  };
  Aspects.of(owner).add({ visit }, { priority: AspectPriority.MUTATING });
  const validate = (): string[] => {
    if (!started || failure) return [];
    const finished = take();
    return [...audit(finished), ...conditionProblems(scopesOf(owner), finished.reader)];
  };
  owner.node.addValidation({ validate });
}

/**
 * A scope for the owner's resources in the given stack. Keeping what refers to the API in the API's stack lets the
 * owner live in any other without a cycle.
 */
export function scopeIn(stack: Stack, owner: Construct): Construct {
  if (Stack.of(owner) === stack) return owner;
  return stack.node.tryFindChild(scopeId(owner)) ?? new Construct(stack, scopeId(owner));
}

/** The owner, and the scopes that `scopeIn` has made for it. */
function scopesOf(owner: IConstruct): IConstruct[] {
  const id = scopeId(owner);
  return [owner, ...owner.node.root.node.findAll().filter(({ node }) => node.id === id)];
}

function scopeId({ node }: IConstruct): string {
  return `${node.id}${node.addr.slice(-8)}`;
}
