// The part of the API reference that jsii-docgen cannot write: the other entry points, and the command line.
import ts from 'typescript';
import { commandHelps, publicExports } from './public-surface.mjs';

export function furtherReference() {
  return [...publicExports().flatMap(entryPoint), ...commandLine()].join('\n\n').concat('\n');
}

const heading = (level, title, id) => `${'#'.repeat(level)} ${title} <a name="${id}" id="${id}"></a>`;
const cell = (text) => text.replace(/\s+/g, ' ').replaceAll('|', '\\|');

function entryPoint({ path, checker, symbols }) {
  const entry = path.slice('./'.length);
  const commentOf = (symbol) => {
    const [fallback] = symbol.getJsDocTags(checker).filter(({ name }) => name === 'default');
    const comment = ts.displayPartsToString(symbol.getDocumentationComment(checker));
    return [comment, fallback && `Default: ${ts.displayPartsToString(fallback.text).replace(/^- /, '')}.`]
      .filter(Boolean)
      .join(' ');
  };
  const row = (member) => {
    const isOptional = member.flags & ts.SymbolFlags.Optional;
    const type = checker.typeToString(checker.getTypeOfSymbol(member), undefined, ts.TypeFormatFlags.NoTruncation);
    const shown = isOptional ? type.replace(/ \| undefined$/, '') : type;
    return `| \`${member.name}${isOptional ? '?' : ''}\` | \`${cell(shown)}\` | ${cell(commentOf(member))} |`;
  };
  const section = ({ symbol, members }) => {
    const target = symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
    const type = checker.getTypeOfSymbol(target);
    const declared = checker.getDeclaredTypeOfSymbol(symbol);
    const choices = declared.isUnion() ? declared.types.map((part) => `\`${checker.typeToString(part)}\``) : [];
    const signatures = [
      ...type.getCallSignatures().map((signature) => [symbol.name, signature]),
      ...(symbol.name.endsWith('Error') ? [] : type.getConstructSignatures()).map((signature) => [
        `new ${symbol.name}`,
        signature,
      ]),
    ].map(
      ([name, signature]) => name + checker.signatureToString(signature, undefined, ts.TypeFormatFlags.NoTruncation),
    );
    return [
      heading(3, symbol.name, `${entry}.${symbol.name}`),
      commentOf(target),
      signatures.length > 0 && ['```typescript', ...signatures, '```'].join('\n'),
      choices.length > 0 && `One of ${choices.join(', ')}.`,
      choices.length === 0 &&
        members.length > 0 &&
        ['| Name | Type | Description |', '| --- | --- | --- |', ...members.map(row)].join('\n'),
    ].filter(Boolean);
  };
  const sorted = symbols.toSorted((a, b) => a.symbol.name.localeCompare(b.symbol.name, 'en'));
  return [heading(2, `cdk-rate-limiter/${entry}`, entry), ...sorted.flatMap(section)];
}

function commandLine() {
  return commandHelps().flatMap(({ words, help }) => [
    words.length === 0 ? heading(2, 'Command line', 'cli') : heading(3, words.join(' '), ['cli', ...words].join('.')),
    `\`\`\`text\n${help}\`\`\``,
  ]);
}
