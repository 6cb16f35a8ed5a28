// Every public name that jsii does not see: exports and their members, commands and flags, context keys, headers and metrics.
import { createRequire } from 'node:module';

export function publicNames({ entries, helps }) {
  return [...exportedNames(entries), ...commandNames(helps), ...wireNames()].sort();
}

function exportedNames(entries) {
  return entries.flatMap(({ path, symbols }) =>
    symbols.flatMap(({ symbol, members, literals }) => {
      const parts = [...literals.map((value) => ` '${value}'`), ...members.map(({ name }) => `.${name}`)];
      return ['', ...new Set(parts)].map((part) => `${path} ${symbol.name}${part}`);
    }),
  );
}

function commandNames(helps) {
  return helps.flatMap(({ words, own }) =>
    [...own.matchAll(/^ {2}(?:-\w, )?(--(?!help\b)[\w-]+)/gm)].map(([, flag]) => ['cli', ...words, flag].join(' ')),
  );
}

function wireNames() {
  const require = createRequire(import.meta.url);
  const { CONTEXT, forwardedHeaders, headerSources } = require('../dist/core/http/context.js');
  const { HEADER_STYLES } = require('../dist/core/policy/index.js');
  const { COUNTS, STORE_LATENCY } = require('../dist/core/policy/metrics.js');
  const headers = Object.keys({ ...headerSources(HEADER_STYLES), ...forwardedHeaders(HEADER_STYLES) });
  return [
    ...Object.values(CONTEXT).map((key) => `context ${key}`),
    ...headers.map((name) => `header ${name}`),
    ...[...Object.keys(COUNTS), STORE_LATENCY].map((name) => `metric ${name}`),
  ];
}
