// Runs the extension against a stand-in for VS Code, opens the documents in argv, and prints what it started.
const Module = require("node:module");

const started = [];
let open;
const vscode = {
  commands: { registerCommand() {} },
  languages: {
    match: (selector, document) =>
      selector.some((one) => one.language === document.language && (one.scheme ?? document.scheme) === document.scheme),
  },
  workspace: {
    textDocuments: [],
    getConfiguration: () => new Map(Object.entries({ path: "relaxscript", python: true })),
    onDidOpenTextDocument: (listener) => (open = listener),
    onDidChangeTextDocument() {},
    onDidChangeConfiguration() {},
  },
};
class LanguageClient {
  constructor(id, name, server) {
    this.start = async () => started.push(server.args.join(" "));
  }
}
const standIns = { vscode, "vscode-languageclient/node": { LanguageClient } };
const load = Module._load;
Module._load = (name, ...rest) => standIns[name] ?? load(name, ...rest);

(async () => {
  await require("../../editors/vscode/extension.js").activate({ subscriptions: [] });
  for (const [language, scheme, text] of JSON.parse(process.argv[2])) {
    await open({ language, scheme, getText: () => text });
  }
  console.log(JSON.stringify(started));
})();
