// Adds to jsii-docgen's reference what it cannot see: the other entry points, and the command line.
import ts from 'typescript';

const IN_FULL = ts.TypeFormatFlags.NoTruncation;
/** The options that most commands share, near the end of their help. */
const LOCATION = /\nWhere the limiter is:\n(?:.+\n)*? {2}--endpoint .*\n(?: {3,}.*\n)*/;

export function wholeReference(ofConstructs, surface) {
  const [title, ...constructs] = ofConstructs.trim().split('\n\n');
  const entries = surface.entries.map((entry) => ({ ...entry, id: entry.path.slice('./'.length) }));
  const parts = [
    link('Constructs', 'Constructs'),
    ...entries.map(({ id }) => link(id, id)),
    link('Command line', 'cli'),
  ];
  const lead = `This page is generated from the code's comments. It covers: ${parts.join(', ')}.`;
  return `${[title, lead, ...constructs, ...entries.flatMap(entryPoint), ...commandLine(surface.helps)].join('\n\n')}\n`;
}

const link = (text, id) => `[${text}](#${id})`;
const heading = (level, title, id) => `${'#'.repeat(level)} ${title} <a name="${id}" id="${id}"></a>`;
const fenced = (language, text) => `\`\`\`${language}\n${text.trim()}\n\`\`\``;
const cell = (text) => text.replace(/\s+/g, ' ').replaceAll('|', '\\|');

/** Functions and classes come first, and then the types. */
function entryPoint({ id, checker, symbols }) {
  const all = symbols
    .map(({ symbol, members }) => {
      const target = symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
      return { name: symbol.name, id: `${id}.${symbol.name}`, target, members };
    })
    .sort((a, b) => a.name.localeCompare(b.name, 'en'));
  const values = all.filter(({ target }) => target.flags & ts.SymbolFlags.Value);
  return [
    heading(2, `cdk-rate-limiter/${id}`, id),
    `${values.map((own) => link(`\`${own.name}\``, own.id)).join(', ')}.`,
    ...[...new Set([...values, ...all])].flatMap((own) => section(checker, own)),
  ];
}

function section(checker, { name, id, target, members }) {
  const type = checker.getTypeOfSymbol(target);
  const spell = (prefix) => (signature) => prefix + name + checker.signatureToString(signature, undefined, IN_FULL);
  const constructors = name.endsWith('Error') ? [] : type.getConstructSignatures();
  const signatures = [...type.getCallSignatures().map(spell('')), ...constructors.map(spell('new '))];
  return [
    heading(3, name, id),
    commentOf(checker, target),
    signatures.length > 0 && fenced('typescript', signatures.join('\n')),
    choicesOf(checker, target) ?? (members.length > 0 && table(checker, members)),
  ].filter(Boolean);
}

/** Nothing unless the type is a union. */
function choicesOf(checker, target) {
  const type = checker.getDeclaredTypeOfSymbol(target);
  if (!type.isUnion()) return undefined;
  if (!type.types.every((part) => part.isStringLiteral()))
    return fenced('typescript', target.declarations[0].type.getText());
  return `One of ${type.types.map(({ value }) => `\`'${value}'\``).join(', ')}.`;
}

function table(checker, members) {
  const rows = members.map((member) => {
    const type = checker.typeToString(checker.getTypeOfSymbol(member), undefined, IN_FULL);
    const isOptional = member.flags & ts.SymbolFlags.Optional;
    const [name, shown] = isOptional ? [`${member.name}?`, type.replace(/ \| undefined$/, '')] : [member.name, type];
    const comment = [commentOf(checker, member), isOptional ? defaultOf(checker, member) : ''].join(' ').trim();
    return `| \`${name}\` | \`${cell(shown)}\` | ${cell(comment)} |`;
  });
  return ['| Name | Type | Description |', '| --- | --- | --- |', ...rows].join('\n');
}

function commentOf(checker, symbol) {
  return ts.displayPartsToString(symbol.getDocumentationComment(checker));
}

function defaultOf(checker, symbol) {
  const tag = symbol.getJsDocTags(checker).find(({ name }) => name === 'default');
  return tag ? `Default: ${ts.displayPartsToString(tag.text).replace(/^- /, '')}.` : '';
}

function commandLine([program, ...commands]) {
  const shared = commands.map(({ help }) => LOCATION.exec(help)?.[0]).find(Boolean);
  return [
    heading(2, 'Command line', 'cli'),
    fenced('text', program.help),
    'The commands for tenants, keys, usage, controls and the history also take these options:',
    fenced('text', shared),
    ...commands.flatMap(({ words, help }) => [
      heading(3, words.join(' '), ['cli', ...words].join('.')),
      fenced('text', help.replace(LOCATION, '')),
    ]),
  ];
}
