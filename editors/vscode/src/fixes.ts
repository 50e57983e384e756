// "Show Fixes" of the findings view: the actions of one finding, where its line may have several.

import * as vscode from "vscode";
import * as lsp from "vscode-languageclient/node";
import type { FindingItem } from "./findings.ts";
import { tell } from "./messages.ts";

function isFor(id: string, { diagnostics, command }: lsp.CodeAction): boolean {
  const about = (diagnostics?.map(({ data }): unknown => data) ?? command?.arguments ?? []) as { id?: string }[];
  const ids = about.flatMap((it) => it.id ?? []);
  return !ids.length || ids.includes(id);
}

async function actionsOf(client: lsp.LanguageClient, { finding }: FindingItem, site: lsp.Location): Promise<lsp.CodeAction[]> {
  const context = { diagnostics: [{ range: site.range, message: finding.message, data: { id: finding.id } }] };
  for (;;) {
    try {
      const params = { textDocument: { uri: site.uri }, range: site.range, context };
      const actions = (await client.sendRequest(lsp.CodeActionRequest.type, params)) as lsp.CodeAction[];
      return actions.filter((action) => !action.disabled && isFor(finding.id, action));
    } catch (error) {
      // Opening the file can overtake the request.
      if (!(error instanceof lsp.ResponseError && error.code === lsp.LSPErrorCodes.ContentModified)) throw error;
    }
  }
}

/** Not the editor's own menu, which gives up when the diagnostics of a newly opened file arrive. */
export async function showFixes(client: lsp.LanguageClient | undefined, item: FindingItem): Promise<void> {
  const [editor, site] = [await item.show("site"), item.finding.locations.site];
  if (!client || !editor || !site) return;
  try {
    const uri = client.code2ProtocolConverter.asUri(editor.document.uri);
    const fixes = actionsOf(client, item, { ...site, uri }).then((all) => all.map((action) => ({ label: action.title, action })));
    const chosen = await vscode.window.showQuickPick(fixes, { title: item.finding.message });
    if (!chosen) return;
    const { edit, command } = await client.sendRequest(lsp.CodeActionResolveRequest.type, chosen.action);
    if (edit && !(await vscode.workspace.applyEdit(await client.protocol2CodeConverter.asWorkspaceEdit(edit)))) return;
    if (command) await vscode.commands.executeCommand(command.command, ...((command.arguments ?? []) as unknown[]));
  } catch (error) {
    tell(lsp.MessageType.Warning, (error as Error).message);
  }
}
