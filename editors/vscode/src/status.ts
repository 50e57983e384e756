// The status bar's item, and the context key that picks the text of the empty findings view.

import * as vscode from "vscode";
import type { Listing } from "./protocol.ts";
import type { Server } from "./server.ts";

const COUNTED = ["open", "contained", "guarded", "narrowed", "closed"];

function counts({ projects }: Listing): string {
  const statuses = projects.flatMap(({ findings }) => findings).map(({ status }) => status);
  const parts = COUNTED.flatMap((status) => {
    const count = statuses.filter((other) => other === status).length;
    return count ? [`${count} ${status}`] : [];
  });
  // A policy that cannot be read has no findings, which must not look like a clean project.
  const errors = projects
    .flatMap(({ policy }) => vscode.languages.getDiagnostics(vscode.Uri.parse(policy)))
    .filter(({ source, severity }) => source === "civguard" && severity === vscode.DiagnosticSeverity.Error);
  if (errors.length) parts.push("error in the policy");
  return parts.join(", ") || "0 open";
}

function modelLine({ model, modelProblem }: Listing): string {
  if (!vscode.workspace.isTrusted) return "Restricted Mode: no project code is run, and no model is called.";
  return model ? `Model: ${model.name} at ${model.baseUrl}` : (modelProblem ?? "No model is set.");
}

export function showStatus(item: vscode.StatusBarItem, { state, listing }: Server): void {
  const isBroken = state === "failing" || state === "stopped";
  const key = listing ? (listing.projects.length ? "ready" : "noPolicy") : isBroken ? "broken" : state;
  void vscode.commands.executeCommand("setContext", "civguard.state", key);
  item.name = "civguard";
  item.backgroundColor = isBroken ? new vscode.ThemeColor("statusBarItem.errorBackground") : undefined;
  item.command = listing ? "civguard.findingsView.focus" : "civguard.showLog";
  item.text = listing
    ? `$(shield) civguard: ${counts(listing)}`
    : `$(${isBroken ? "error" : "loading~spin"}) civguard: ${state}`;
  item.tooltip = listing ? modelLine(listing) : "Show the log";
  // Most C projects have no policy, and their status bar is left alone.
  if (key === "noPolicy") item.hide();
  else item.show();
}
