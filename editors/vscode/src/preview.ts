// Shows a model's patch as a diff, and applies it only when the user says so.

import { randomUUID } from "node:crypto";
import * as path from "node:path";
import * as vscode from "vscode";
import { withoutLinks } from "./messages.ts";
import { APPLY_PATCH, type Patch } from "./protocol.ts";

export const SCHEME = "civguard-patch";

/** The first line that is new, and no #include. VS Code would open the diff at that, far above the check. */
function startOfCheck(before: string, after: string): vscode.Range {
  const old = before.split("\n");
  let kept = 0;
  const line = after.split("\n").findIndex((text) => {
    if (text !== old[kept]) return !/^\s*(#\s*include\b|$)/.test(text);
    kept++;
    return false;
  });
  return new vscode.Range(Math.max(line, 0), 0, Math.max(line, 0), 0);
}

/** A preview's documents are `civguard-patch://KEY/FILE?before` and `…?after`. */
export class Previews implements vscode.TextDocumentContentProvider {
  /** By a key of our own, because a restarted server uses its IDs again. */
  private readonly patches = new Map<string, Patch>();
  /** What closes each patch's notification. */
  private readonly notifications = new Map<string, () => void>();

  provideTextDocumentContent(uri: vscode.Uri): string | undefined {
    const file = this.patches.get(uri.authority)?.files.find(({ file }) => `/${file}` === uri.path);
    return file && (uri.query === "before" ? (file.before ?? "") : file.after);
  }

  /** A user who is busy keeps the keyboard, and gets the diff beside their editor. */
  async show(patch: Patch, message: string, userIsBusy: boolean): Promise<void> {
    const key = randomUUID();
    this.patches.set(key, patch);
    const viewColumn = userIsBusy ? vscode.ViewColumn.Beside : vscode.ViewColumn.Active;
    // The guarded file comes first in the patch, and is to end up on top.
    for (const { file, before, after } of patch.files.toReversed()) {
      if (before === null) continue;
      const side = (query: string): vscode.Uri =>
        vscode.Uri.from({ scheme: SCHEME, authority: key, path: `/${file}`, query });
      const title = `${path.posix.basename(file)}: the model's patch (${patch.verdict})`;
      const options = { preview: false, preserveFocus: userIsBusy, viewColumn, selection: startOfCheck(before, after) };
      await vscode.commands.executeCommand("vscode.diff", side("before"), side("after"), title, options);
    }
    const created = patch.files.filter(({ before }) => before === null).map(({ file }) => file);
    void this.offer(key, created.length ? `${message.replace(/\.$/, "")}. It also adds ${created.join(", ")}.` : message);
  }

  /** Only a notification of progress can be taken back, once the choice has been made above the diff. */
  private async offer(key: string, message: string): Promise<void> {
    const link = (label: string): string => `[${label}](command:civguard.preview.${label.toLowerCase()}?%22${key}%22)`;
    const title = `${link("Apply")} or ${link("Discard")}: ${withoutLinks(message)}`;
    const options = { location: vscode.ProgressLocation.Notification, title, cancellable: true };
    await vscode.window.withProgress(options, (progress, token) => {
      progress.report({ increment: 100 });
      token.onCancellationRequested(() => this.discard(key));
      return new Promise<void>((close) => (this.patches.has(key) ? this.notifications.set(key, close) : close()));
    });
  }

  async apply(key: string): Promise<void> {
    const patch = this.patches.get(key);
    await this.discard(key);
    if (patch) await vscode.commands.executeCommand(APPLY_PATCH, { patch: patch.id });
    else void vscode.window.showInformationMessage("This patch is no longer on offer. Ask for a new one.");
  }

  async discard(key: string): Promise<void> {
    this.patches.delete(key);
    this.notifications.get(key)?.();
    this.notifications.delete(key);
    const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
    await vscode.window.tabGroups.close(
      tabs.filter(({ input }) => input instanceof vscode.TabInputTextDiff && input.modified.authority === key),
    );
  }

  async discardAll(): Promise<void> {
    await Promise.all([...this.patches.keys()].map((key) => this.discard(key)));
  }
}
