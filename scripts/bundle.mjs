// Bundles everything that ships as one file, so that users need neither Docker nor esbuild.
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import { buildModules } from './bundle-modules.mjs';
import { writeLicenses } from './licenses.mjs';

const common = {
  bundle: true,
  platform: 'node',
  target: 'node20',
  // The SDK's ES modules shake down to two thirds of its CommonJS build.
  mainFields: ['module', 'main'],
  metafile: true,
  logLevel: 'warning',
};

/** Leaves a module out of a bundle, which loads the file beside it instead. */
const beside = (filter, file) => ({
  name: `beside-${file}`,
  setup: ({ onResolve }) => onResolve({ filter }, () => ({ path: `./${file}`, external: true })),
});

// All entries must throw the same error classes, not copies of them.
const sharedRuntime = beside(/^\.\.\/(.*\/)?runtime$/, 'runtime.js');
const sharedErrors = beside(/^\.\.?\/(.*\/stores\/|stores\/)?store$/, 'store.js');
// The SDK takes longer to load than all the rest, and only DynamoDB's users need it.
const sdkOnFirstUse = beside(/^@aws-sdk\/client-dynamodb$/, 'dynamodb-on-first-use.cjs');

const bundle = (entry, file, options) =>
  build({ ...common, entryPoints: [entry], outfile: `dist/bundles/${file}`, ...options });

/** Only `serve` needs a DynamoDB engine, so it is a file of its own, which no other command has to parse. */
const engineBeside = beside(/^dynalite$/, 'dynalite.js');

/** dynalite requires its actions by computed names, which esbuild follows only if they end in `.js`. */
const computedRequires = {
  name: 'computed-requires',
  setup: ({ onLoad }) =>
    onLoad({ filter: /dynalite[/\\]index\.js$/ }, ({ path }) => ({
      contents: readFileSync(path, 'utf8').replaceAll("' + action)", "' + action + '.js')"),
    })),
};

/** Leaves out parts of the SDK that would only lengthen every cold start. Lambda puts credentials in the environment. */
const inLambda = {
  minify: true,
  alias: {
    '@aws-sdk/credential-provider-node': './scripts/lambda-credentials.mjs',
    '@aws-sdk/client-lambda': './scripts/lambda-invoke.mjs',
  },
};

const builds = await Promise.all([
  ...(await buildModules('dist/bundles/esm', ['runtime/index.ts', 'runtime/redis.ts'], common)),
  ...['authorizer', 'proxy']
    .flatMap((door) => ['index', 'redis', 'regions'].map((store) => `${door}/${store}`))
    .map((entry) => bundle(`lambda/${entry}.ts`, `${entry}.js`, inLambda)),
  ...['admin', 'usage', 'regions-publisher'].map((name) => bundle(`lambda/${name}/index.ts`, `${name}.js`, inLambda)),
  bundle('engine/stores/store.ts', 'store.js'),
  bundle('runtime/index.ts', 'runtime.js', { plugins: [sharedErrors, sdkOnFirstUse] }),
  bundle('runtime/redis.ts', 'redis.js', { plugins: [sharedErrors] }),
  bundle('client/index.ts', 'client.js'),
  bundle('client/index.ts', 'client.mjs', { platform: 'neutral', target: 'es2022' }),
  bundle('bin/cli.ts', 'cli.js', { minify: true, plugins: [engineBeside] }),
  bundle('cli/testing/index.ts', 'testing.js', { plugins: [sharedRuntime, engineBeside], external: ['@aws-sdk/*'] }),
  // `level` is a native module, and only stores tables on disk.
  bundle('dynalite', 'dynalite.js', { minify: true, alias: { level: 'memory-level' }, plugins: [computedRequires] }),
]);
for (const worker of ['lambda-worker.cjs', 'lambda_worker.py']) cpSync(`local/${worker}`, `dist/bundles/${worker}`);
cpSync('runtime/dynamodb-on-first-use.cjs', 'dist/bundles/dynamodb-on-first-use.cjs');
// Node gets one copy of the runtime, whether a program imports or requires it. Bundlers get the modules in "esm".
for (const entry of ['runtime', 'redis'])
  writeFileSync(`dist/bundles/${entry}.mjs`, `export * from './${entry}.js';\n`);
writeLicenses(builds, 'dist/bundles/THIRD-PARTY-LICENSES.txt');
