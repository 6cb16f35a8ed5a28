import { Lazy, Names, Stack } from 'aws-cdk-lib';
import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import type { Grant, IGrantable, PolicyStatement } from 'aws-cdk-lib/aws-iam';
import { Code, LayerVersion, Runtime, RuntimeFamily } from 'aws-cdk-lib/aws-lambda';
import { Construct, type IConstruct } from 'constructs';
import type { CorsSettings } from '../../core/http/cors';
import type { Settings } from '../../core/policy';
import {
  type ConnectedPolicy,
  type Connection,
  connectedPolicyFile,
  LAYER_MODULES,
} from '../../core/policy/connection';
import { grantAll } from '../admin-access';
import { withDirectory } from '../bundle-directory';
import { topStackOf } from '../exports';
import { FunctionSet } from '../functions/function-set';
import type { ApiMethod } from '../inventory/api-method';
import { type ApiInventory, scopeIn } from '../inventory/inventory';
import type { TemplateReader } from '../inventory/template-reader';
import type { Thresholds } from '../metering/thresholds';
import { failOn } from '../report';
import { reaches } from './callers';

interface ConnectionParts {
  readonly limiter: Construct;
  readonly table: ITable;
  readonly settings: Settings;
  readonly location: Connection['location'];
  /** What an enforcer may do with the tables. */
  readonly access: readonly PolicyStatement[];
  /** Absent unless the authorizer is the limiter's default. */
  readonly authorizerName?: string;
  readonly cors: CorsSettings;
  readonly thresholds: Thresholds;
}

/** The functions and containers that enforce a limiter's policy themselves. */
export class Connections {
  readonly functions: FunctionSet;
  /** Names the limiter in metrics. */
  readonly serviceName = Lazy.uncachedString({ produce: () => this.ownName ?? this.parts.authorizerName });
  private readonly grantees: IGrantable[] = [];

  constructor(private readonly parts: ConnectionParts) {
    this.functions = new FunctionSet(parts.limiter, (handler) => {
      if (![RuntimeFamily.NODEJS, RuntimeFamily.OTHER, undefined].includes(handler.runtime.family)) {
        throw new Error(
          `${handler.node.path} runs ${handler.runtime.name}, and the middleware is for Node.js. Leave it unconnected.`,
        );
      }
      this.grant(handler);
    });
  }

  get isEmpty(): boolean {
    return this.grantees.length === 0;
  }

  /** Set where the authorizer's name cannot serve: another stack that referred to it could close a cycle. */
  get ownName(): string | undefined {
    const { limiter, authorizerName } = this.parts;
    const isElsewhere = ({ grantPrincipal }: IGrantable): boolean => !this.isBeside(grantPrincipal);
    const isFar = this.grantees.some(isElsewhere) || this.functions.all.some((handler) => !this.isBeside(handler));
    return authorizerName === undefined || isFar ? Names.uniqueResourceName(limiter, { maxLength: 64 }) : undefined;
  }

  grant(grantee: IGrantable): Grant {
    this.grantees.push(grantee);
    this.parts.thresholds.addSender(grantee);
    return grantAll(grantee, this.parts.access);
  }

  /** For code that has no layers, and no limit of 4 KB either. */
  environment(): Record<string, string> {
    const produce = (): string => JSON.stringify({ ...this.connection(), policy: this.policy() });
    return { [this.functions.variable]: Lazy.uncachedString({ produce }) };
  }

  serves({ definition }: ApiMethod, reader: TemplateReader): boolean {
    // Synth cannot tell the backend of a method that it does not see.
    if (!definition) return !this.isEmpty;
    return this.functions.all.some((handler) => reaches(definition.integration.text, handler, reader));
  }

  /** Gives each function the policy, in a layer that the functions of a stack share. */
  install(inventory?: ApiInventory, cors?: CorsSettings): void {
    const { variable, all } = this.functions;
    if (inventory) failOn(this.cycleProblems(inventory));
    const policy = this.policy(inventory?.methods.map(({ key }) => key));
    const files = { [`${LAYER_MODULES}/${connectedPolicyFile(variable)}`]: JSON.stringify(policy) };
    for (const handler of all) {
      const isImage = handler.runtime === Runtime.FROM_IMAGE;
      handler.addEnvironment(variable, JSON.stringify({ ...this.connection(), ...cors, ...(isImage && { policy }) }));
      if (isImage) continue;
      const scope = scopeIn(Stack.of(handler), this.parts.limiter);
      const description = 'The plans and limits that connected functions enforce (cdk-rate-limiter)';
      const create = (directory: string): IConstruct =>
        new LayerVersion(scope, 'Policy', { code: Code.fromAsset(directory), description });
      handler.addLayers((scope.node.tryFindChild('Policy') ?? withDirectory(scope, files, create)) as LayerVersion);
    }
  }

  private connection(): Connection {
    return { location: this.parts.location, service: this.serviceName, ...this.parts.cors };
  }

  private policy(apiMethods?: readonly string[]): ConnectedPolicy {
    const { store: _store, recordTableName: _table, ...settings } = this.parts.settings;
    return { ...settings, thresholds: this.parts.thresholds.percents, apiMethods };
  }

  private isBeside(other: object): boolean {
    return !Construct.isConstruct(other) || topStackOf(other) === topStackOf(this.parts.limiter);
  }

  private cycleProblems({ api, methods, reader }: ApiInventory): string[] {
    const { table } = this.parts;
    if (!table.node.defaultChild || topStackOf(table) !== topStackOf(api)) return [];
    return this.functions.all
      .filter((handler) => topStackOf(handler) !== topStackOf(api))
      .filter((handler) =>
        methods.some(({ definition }) => definition && reaches(definition.integration.text, handler, reader)),
      )
      .map(
        ({ node }) =>
          `The API's stack refers to ${node.path}, which now needs the table in the API's stack, and stacks cannot refer to each other. Give the limiter a "table" from another stack, or move the function to the API's stack.`,
      );
  }
}
