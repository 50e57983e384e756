// The entry point: wires the server to the view, the status item, the previews and the commands.

import * as fs from "node:fs/promises";
import * as vscode from "vscode";
import { execute } from "./execute.ts";
import { FindingsView, type FindingItem } from "./findings.ts";
import { forgetApiKey, setApiKey } from "./launch.ts";
import { Previews, SCHEME } from "./preview.ts";
import { registerSchemaHelp, type Schema } from "./schema.ts";
import { Server } from "./server.ts";
import { showStatus } from "./status.ts";

let running: Server | undefined;

/** A button passes its editor's URI. The command palette passes nothing. */
function previewKey(uri?: vscode.Uri): string {
  return (uri ?? vscode.window.activeTextEditor?.document.uri)?.authority ?? "";
}

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const previews = new Previews();
  const server = (running = new Server(context, execute.bind(null, previews)));
  const findings = new FindingsView();
  const status = vscode.window.createStatusBarItem(vscode.StatusBarAlignment.Left);
  const schema = JSON.parse(await fs.readFile(context.asAbsolutePath("civguard.schema.json"), "utf8")) as Schema;
  const reconfigure = (): Promise<void> => server.reconfigure();

  const commands = {
    restart: () => server.restart(),
    showLog: () => server.log.show(),
    openModelSettings: () => vscode.commands.executeCommand("workbench.action.openSettings", `@ext:${context.extension.id}`),
    setApiKey: () => setApiKey(context.secrets, reconfigure),
    forgetApiKey: () => forgetApiKey(context.secrets),
    "preview.apply": (uri?: vscode.Uri) => previews.apply(previewKey(uri)),
    "preview.discard": (uri?: vscode.Uri) => previews.discard(previewKey(uri)),
    "finding.fix": (item: FindingItem) => item.showFixes(),
    "finding.askModel": (item: FindingItem) => item.askModel(),
    "finding.showBoundary": (item: FindingItem) => item.show("boundary"),
    "finding.copyId": (item: FindingItem) => vscode.env.clipboard.writeText(item.finding.id),
  };
  context.subscriptions.push(
    server.log,
    findings.view,
    status,
    ...registerSchemaHelp(schema),
    ...Object.entries(commands).map(([name, run]) => vscode.commands.registerCommand(`civguard.${name}`, run)),
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, previews),
    server.onDidChange(() => {
      findings.update(server.listing);
      showStatus(status, server);
      if (server.state !== "running") void previews.discardAll();
    }),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("civguard") && reconfigure()),
    vscode.workspace.onDidGrantWorkspaceTrust(reconfigure),
    context.secrets.onDidChange(reconfigure),
  );
  await reconfigure();
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}
