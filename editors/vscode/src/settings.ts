// Reads the extension's settings.

import * as path from "node:path";
import * as vscode from "vscode";

/** The settings' scopes already keep workspaces out. This would, even if a scope were widened by mistake. */
export function userSetting(name: string): string {
  const value = vscode.workspace.getConfiguration("civguard").inspect(name)?.globalValue;
  return typeof value === "string" ? value.trim() : "";
}

/** A glob for `civguard.toml`, and for the file that `civguard.policy` names. */
export function policyPattern(): string {
  const named = vscode.workspace.getConfiguration("civguard").get<unknown>("policy");
  if (typeof named !== "string" || !named) return "**/civguard.toml";
  return `**/{civguard.toml,${path.basename(named).replace(/[^\w.-]/g, "?")}}`;
}
