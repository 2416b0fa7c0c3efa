// Reads texts as JSON, and prints for each the innermost scope of every character, as VS Code finds it.
const { readFileSync } = require("node:fs");
const oniguruma = require("vscode-oniguruma");
const textmate = require("vscode-textmate");

function scopes(grammar, text) {
  let state = textmate.INITIAL;
  return text.split("\n").flatMap((line) => {
    const { tokens, ruleStack } = grammar.tokenizeLine(line, state);
    state = ruleStack;
    const inside = tokens.flatMap((token) =>
      Array.from(line.slice(token.startIndex, token.endIndex), () => token.scopes.at(-1)),
    );
    return [...inside, ""];
  });
}

async function main(path) {
  await oniguruma.loadWASM(readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm")));
  const registry = new textmate.Registry({
    onigLib: Promise.resolve(oniguruma),
    loadGrammar: async () => textmate.parseRawGrammar(readFileSync(path, "utf8"), path),
  });
  const grammar = await registry.loadGrammar("source.relaxscript");
  console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map((text) => scopes(grammar, text))));
}

main(process.argv[2]);
