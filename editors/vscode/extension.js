// Starts `relaxscript lsp` and connects the editor to it.
const os = require("node:os");
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

async function start() {
  const command = vscode.workspace.getConfiguration("relaxscript").get("path");
  // Windows looks for a program in the working folder first, so an untrusted workspace must not be that.
  const options = vscode.workspace.isTrusted ? {} : { cwd: os.homedir() };
  client = new LanguageClient(
    "relaxscript",
    "Relax script",
    { command, args: ["lsp"], options },
    { documentSelector: [{ language: "relaxscript" }] },
  );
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
  if (client?.isRunning()) {
    await client.dispose();
  }
}

async function restart() {
  await deactivate();
  await start();
}

async function activate(context) {
  context.subscriptions.push(
    vscode.commands.registerCommand("relaxscript.restart", restart),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("relaxscript.path")) {
        restart();
      }
    }),
  );
  await start();
}

module.exports = { activate, deactivate };
