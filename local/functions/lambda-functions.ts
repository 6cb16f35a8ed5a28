import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { CloudAssembly } from '../assembly/cloud-assembly';
import { functionArn, stableId } from '../assembly/physical-names';
import type { Resource } from '../assembly/stack';
import type { Conditions } from '../conditions';
import { NotModelledError } from '../errors';
import type { Permissions } from '../iam/permissions';
import type { StringMap } from '../values';
import { type FunctionProperties, unmodelledCode, unpackCode, unpackLayers } from './function-code';
import { type Endpoints, functionEnvironment, sdkModulesDirectory } from './function-environment';
import { type Runtime, runtimeOf } from './runtimes';
import { WorkerPool } from './worker-pool';
import { failure, type InvocationResult, type WorkerSettings } from './worker-process';

export const MAX_PAYLOAD_BYTES = 6 * 1024 * 1024;

/** An app with fifty functions should not start two hundred processes. The others start on first use. */
const MAX_WARM_BACKEND_WORKERS = 16;

interface FunctionOptions {
  readonly workers: number;
  readonly conditions: Conditions;
  readonly endpoints: Endpoints;
  readonly extraVariables: StringMap;
}

export interface LambdaFunction {
  readonly resource: Resource<FunctionProperties>;
  /** Tells the service endpoint which function is calling. */
  readonly accessKeyId: string;
  readonly unmodelled?: string;
  readonly pool: WorkerPool;
}

/** Every function of the assembly. None starts until it is warmed or invoked. */
export class LambdaFunctions {
  private readonly byArn = new Map<string, LambdaFunction>();
  private codeRoot?: string;

  constructor(
    private readonly assembly: CloudAssembly,
    private readonly permissions: Permissions,
    private readonly options: FunctionOptions,
  ) {
    for (const resource of assembly.ofType<FunctionProperties>('AWS::Lambda::Function')) {
      const arn = functionArn(resource.ref, resource.stack);
      const accessKeyId = `LOCAL${stableId(arn, 15).toUpperCase()}`;
      const reserved = resource.properties.ReservedConcurrentExecutions;
      let settings: WorkerSettings | undefined;
      const prepareOnce = (): WorkerSettings => {
        settings ??= this.prepare(resource, accessKeyId);
        return settings;
      };
      const pool = new WorkerPool(prepareOnce, options.workers, reserved === undefined ? undefined : Number(reserved));
      this.byArn.set(arn, { resource, accessKeyId, pool, unmodelled: unmodelledCode(resource.properties, assembly) });
    }
    for (const type of ['AWS::Lambda::Version', 'AWS::Lambda::Alias']) {
      for (const { ref } of assembly.ofType(type)) {
        const target = this.byArn.get(ref.replace(/:[^:]*$/, ''));
        if (target) this.byArn.set(ref, target);
      }
    }
  }

  has(arn: string): boolean {
    return this.byArn.has(arn);
  }

  resourceOf(arn: string): Resource<FunctionProperties> | undefined {
    return this.byArn.get(arn)?.resource;
  }

  withAccessKey(accessKeyId: string | undefined): LambdaFunction | undefined {
    return this.all().find((candidate) => candidate.accessKeyId === accessKeyId);
  }

  /** Names what keeps the function from running here, if anything does. */
  unmodelled(arn: string): string | undefined {
    return this.has(arn) ? this.byArn.get(arn)?.unmodelled : `functions outside the assembly (${arn})`;
  }

  async invoke(arn: string, payload: string): Promise<InvocationResult> {
    const target = this.byArn.get(arn);
    if (!target || target.unmodelled) throw new NotModelledError(this.unmodelled(arn) ?? arn);
    const outcome = await target.pool.invoke(payload, arn);
    if (Buffer.byteLength(outcome.payload) <= MAX_PAYLOAD_BYTES) return outcome;
    return failure('Function.ResponseSizeTooLarge', `The response is over ${MAX_PAYLOAD_BYTES} bytes`);
  }

  async warm(authorizerArns: readonly string[], backendArns: readonly string[]): Promise<void> {
    const backends = this.runnable(backendArns).slice(0, MAX_WARM_BACKEND_WORKERS);
    await Promise.all([
      ...this.runnable(authorizerArns).map(({ pool }) => pool.warm(this.options.workers)),
      ...backends.map(({ pool }) => pool.warm(Math.floor(MAX_WARM_BACKEND_WORKERS / backends.length))),
    ]);
  }

  async killWorkers(logicalId?: string): Promise<void> {
    const chosen = this.all().filter(({ resource }) => logicalId === undefined || resource.logicalId === logicalId);
    if (logicalId !== undefined && chosen.length === 0) {
      const known = this.all().map(({ resource }) => resource.logicalId);
      throw new Error(`There is no function "${logicalId}". Use one of: ${known.join(', ')}.`);
    }
    await Promise.all(chosen.map(({ pool }) => pool.killWorkers()));
  }

  async close(): Promise<void> {
    await Promise.all(this.all().map(({ pool }) => pool.close()));
    if (this.codeRoot) rmSync(this.codeRoot, { recursive: true, force: true });
  }

  private all(): LambdaFunction[] {
    return [...new Set(this.byArn.values())];
  }

  private runnable(arns: readonly string[]): LambdaFunction[] {
    return [...new Set(arns.flatMap((arn) => this.byArn.get(arn) ?? []))].filter(({ unmodelled }) => !unmodelled);
  }

  private prepare(resource: Resource<FunctionProperties>, accessKeyId: string): WorkerSettings {
    const { logicalId, properties } = resource;
    const { report } = this.assembly;
    if (!this.permissions.knowsRole(properties.Role)) {
      report.notice(`Function ${logicalId} has a role from outside the assembly, so its calls are not checked.`);
    }
    this.codeRoot ??= mkdtempSync(join(tmpdir(), 'local-gateway-'));
    const root = join(this.codeRoot, accessKeyId);
    const [layers, directory] = [join(root, 'opt'), join(root, 'var/task')];
    const runtime = runtimeOf(properties.Runtime) as Runtime;
    unpackCode(properties, runtime, this.assembly, directory);
    // Node ignores NODE_PATH for ES modules, and looks in the parent directories.
    symlinkSync(join(layers, 'nodejs/node_modules'), join(root, 'var/node_modules'), 'junction');
    const sdk = sdkModulesDirectory();
    if (sdk) symlinkSync(sdk, join(root, 'node_modules'), 'junction');
    if (!unpackLayers(properties, this.assembly, layers)) {
      report.notice(`Function ${logicalId} runs without those of its layers that are no asset directories.`);
    }
    return {
      runtime,
      conditions: this.options.conditions,
      directory,
      environment: functionEnvironment(resource, { ...this.options, directory, layers, accessKeyId }),
      timeoutMs: Number(properties.Timeout ?? 3) * 1000,
      log: (line) => report.log(line, logicalId),
    };
  }
}
