// The entry point: wires the server to the view, the status item, the previews and the commands.

import * as fs from "node:fs/promises";
import * as vscode from "vscode";
import { execute } from "./execute.ts";
import { FindingsView, type FindingItem } from "./findings.ts";
import { showFixes } from "./fixes.ts";
import { forgetApiKey, setApiKey } from "./keys.ts";
import { Previews, SCHEME } from "./preview.ts";
import { openPage } from "./results.ts";
import { registerSchemaHelp, type Schema } from "./schema.ts";
import { Server } from "./server.ts";
import { showStatus } from "./status.ts";

let running: Server | undefined;

/** A link passes the key, and a button its editor's URI. The command palette passes nothing. */
function previewKey(given?: vscode.Uri | string): string {
  if (typeof given === "string") return given;
  return (given ?? vscode.window.activeTextEditor?.document.uri)?.authority ?? "";
}

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const previews = new Previews();
  const server = (running = new Server(context, execute.bind(null, previews)));
  const findings = new FindingsView();
  const status = vscode.window.createStatusBarItem(vscode.StatusBarAlignment.Left);
  const schema = JSON.parse(await fs.readFile(context.asAbsolutePath("civguard.schema.json"), "utf8")) as Schema;
  let schemaHelp = vscode.Disposable.from();
  const reconfigure = (): Promise<void> => {
    schemaHelp.dispose();
    schemaHelp = vscode.Disposable.from(...registerSchemaHelp(schema));
    return server.reconfigure();
  };

  const commands = {
    restart: () => server.restart(),
    showLog: () => server.log.show(),
    openModelSettings: () => vscode.commands.executeCommand("workbench.action.openSettings", `@ext:${context.extension.id}`),
    setApiKey: () => setApiKey(context.secrets, server.listing?.modelOrigin, reconfigure),
    forgetApiKey: () => forgetApiKey(context.secrets, server.listing?.modelOrigin),
    "preview.apply": (given?: vscode.Uri | string) => previews.apply(previewKey(given)),
    "preview.discard": (given?: vscode.Uri | string) => previews.discard(previewKey(given)),
    "finding.fix": (item: FindingItem) => showFixes(server.client, item),
    "finding.showResult": ({ finding }: FindingItem) => finding.page && openPage(finding.page),
    "finding.askModel": (item: FindingItem) => item.askModel(),
    "finding.showBoundary": (item: FindingItem) => item.show("boundary"),
    "finding.copyId": (item: FindingItem) => vscode.env.clipboard.writeText(item.finding.id),
  };
  context.subscriptions.push(
    server.log,
    findings.view,
    status,
    { dispose: () => void schemaHelp.dispose() },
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
