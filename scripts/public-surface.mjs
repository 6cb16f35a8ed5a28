// What the built package offers beside its constructs, read from its type declarations and its command line's help.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import ts from 'typescript';

export function publicSurface() {
  return { entries: publicExports(), helps: commandHelps() };
}

/** Each entry point with its exports, and for each export its public members or the strings that it can be. */
function publicExports() {
  const { exports } = JSON.parse(readFileSync('package.json', 'utf8'));
  const entries = Object.entries(exports).filter(([path, { types }]) => types && path !== '.');
  const program = ts.createProgram(
    entries.map(([, { types }]) => types),
    { skipLibCheck: true, strict: true, target: ts.ScriptTarget.ES2022, module: ts.ModuleKind.Node16, types: [] },
  );
  const checker = program.getTypeChecker();
  // The members of a `Record` have no declaration.
  const isPublic = ({ declarations: [node] = [] }) =>
    !node ||
    (!node.getSourceFile().fileName.includes('node_modules/') &&
      !(ts.getCombinedModifierFlags(node) & ts.ModifierFlags.NonPublicAccessibilityModifier));
  const isPromised = (symbol) => !symbol.getJsDocTags(checker).some(({ name }) => name === 'internal');
  const describe = (symbol) => {
    const type = checker.getDeclaredTypeOfSymbol(symbol);
    const parts = type.isUnion() ? type.types : [type];
    const literals = parts.filter((part) => part.isStringLiteral()).map(({ value }) => value);
    const members = parts.flatMap((part) => part.getProperties().filter(isPublic).filter(isPromised));
    return { symbol, members, literals };
  };
  return entries.map(([path, { types }]) => ({
    path,
    checker,
    symbols: checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(types))).map(describe),
  }));
}

/** The help of the program and of every command below it. `own` is the part before the list of further commands. */
function commandHelps(words = []) {
  const help = execFileSync(process.execPath, ['dist/bundles/cli.js', ...words, '--help'], { encoding: 'utf8' });
  const [own, listed = ''] = help.split('\nCommands:\n');
  const commands = [...listed.matchAll(/^ {2}([a-z-]+)/gm)].map(([, name]) => name).filter((name) => name !== 'help');
  return [{ words, help, own }, ...commands.flatMap((name) => commandHelps([...words, name]))];
}
