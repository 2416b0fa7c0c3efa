// Starts `relaxscript lsp` and connects the editor to it.
const os = require("node:os");
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

// Python files get a server of their own, which offers no formatter, outline or rename to compete with
// Python's. Each server starts with the first document that needs it.
const SERVERS = [
  {
    name: "Relax script",
    args: ["lsp"],
    documentSelector: [{ language: "relaxscript" }],
    isNeededBy: () => true,
  },
  {
    name: "Relax script in Python",
    args: ["lsp", "--embedded"],
    // Without notebooks, whose cells would come one at a time, and so lack the names of earlier cells.
    documentSelector: ["file", "untitled"].map((scheme) => ({ language: "python", scheme })),
    isNeededBy: (document) =>
      settings().get("python") && /@[\w.]*(ir_module|prim_func)|@R\.function|tvm\.script/.test(document.getText()),
  },
];
const clients = new Map();

function settings() {
  return vscode.workspace.getConfiguration("relaxscript");
}

async function serve(document) {
  for (const server of SERVERS) {
    const { documentSelector, isNeededBy } = server;
    if (!clients.has(server) && vscode.languages.match(documentSelector, document) && isNeededBy(document)) {
      await start(server);
    }
  }
}

async function start(server) {
  const { name, args, documentSelector } = server;
  const command = settings().get("path");
  // Windows looks for a program in the working folder first, so an untrusted workspace must not be that.
  const options = vscode.workspace.isTrusted ? {} : { cwd: os.homedir() };
  const client = new LanguageClient("relaxscript", name, { command, args, options }, { documentSelector });
  clients.set(server, client);
  try {
    await client.start();
  } catch {
    offerSettings(command);
  }
}

async function offerSettings(command) {
  const choice = await vscode.window.showErrorMessage(
    `Could not start "${command} lsp". Install relaxscript with its lsp extra, and set relaxscript.path if it is not on the PATH.`,
    "Open Settings",
  );
  if (choice) {
    vscode.commands.executeCommand("workbench.action.openSettings", "relaxscript.path");
  }
}

async function deactivate() {
  const running = [...clients.values()].filter((client) => client.isRunning());
  clients.clear();
  await Promise.all(running.map((client) => client.dispose()));
}

async function restart() {
  await deactivate();
  await Promise.all(vscode.workspace.textDocuments.map(serve));
}

async function activate(context) {
  context.subscriptions.push(
    vscode.commands.registerCommand("relaxscript.restart", restart),
    vscode.workspace.onDidOpenTextDocument(serve),
    vscode.workspace.onDidChangeTextDocument((change) => serve(change.document)),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (["path", "python"].some((key) => change.affectsConfiguration(`relaxscript.${key}`))) {
        restart();
      }
    }),
  );
  await restart();
}

module.exports = { activate, deactivate };
