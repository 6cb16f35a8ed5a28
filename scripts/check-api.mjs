// Holds the built package to the last release's API, recorded in api/. A break passes only if the changelog names it.
// --update writes the API reference. --release also records today's API as the release's.
import './offline.cjs';
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { unannounced } from './announced.cjs';
import { publicNames } from './public-names.mjs';
import { publicSurface } from './public-surface.mjs';
import { wholeReference } from './reference.mjs';

const [ASSEMBLY, NAMES, REFERENCE] = ['api/constructs.jsii.gz', 'api/names.txt', 'docs/api.md'];
const SCRATCH = '.cache/api';
const [update, release] = ['--update', '--release'].map((flag) => process.argv.includes(flag));

function fail(message) {
  console.error(message);
  process.exit(1);
}

mkdirSync(SCRATCH, { recursive: true });
// As a package and not a lone file, so that jsii-diff finds aws-cdk-lib from it.
writeFileSync(`${SCRATCH}/.jsii`, gunzipSync(readFileSync(ASSEMBLY)));
cpSync('package.json', `${SCRATCH}/package.json`);
const diff = spawnSync('npx', ['--no', '--', 'jsii-diff', SCRATCH, '.', '--error-on', 'all', '--keys'], {
  encoding: 'utf8',
});
// For a change to a struct, the key names only the struct, and the message its property.
const changed = [...diff.stderr.matchAll(/^err +- (?:IFACE .*?property '(\w+)')?.*\[(\S+)\]$/gm)].map(
  ([, property, key]) => (property ? `${key}.${property}` : key),
);
if (/Skipping analysis/.test(diff.stderr) || (diff.status !== 0 && changed.length === 0)) fail(diff.stderr);

const surface = publicSurface();
const names = publicNames(surface);
const gone = readFileSync(NAMES, 'utf8')
  .trim()
  .split('\n')
  .filter((name) => !names.includes(name));
const missing = unannounced([...changed, ...gone], readFileSync('CHANGELOG.md', 'utf8'));
if (missing.length > 0) {
  fail(
    `${diff.stderr}\nThese changed or are gone. Bring them back, or name each like this in the newest release of CHANGELOG.md, with what users gain and the upgrade step:\n${missing.join('\n')}`,
  );
}

execFileSync('npx', ['--no', '--', 'jsii-docgen', '--output', `${SCRATCH}/api`], { stdio: 'inherit' });
const reference = wholeReference(readFileSync(`${SCRATCH}/api.md`, 'utf8'), surface);
if (update || release) writeFileSync(REFERENCE, reference);
if (release) {
  writeFileSync(ASSEMBLY, gzipSync(readFileSync('.jsii')));
  writeFileSync(NAMES, `${names.join('\n')}\n`);
}
if (readFileSync(REFERENCE, 'utf8') !== reference)
  fail(`${REFERENCE} is out of date. Run "npm run test:api -- --update".`);
console.log(
  `The API is the last release's, but for additions and ${changed.length + gone.length} breaks that the changelog names.`,
);
