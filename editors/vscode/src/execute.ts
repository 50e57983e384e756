// Every command of the server passes through here, for Workspace Trust, progress and the preview of patches.

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import * as lsp from "vscode-languageclient/node";
import { tell, withoutLinks } from "./messages.ts";
import type { Previews } from "./preview.ts";
import { APPLY_PATCH, FINDINGS, FIX_WITH_MODEL, isProposal, JOBS, type JobAnswer, type PatchAnswer } from "./protocol.ts";
import { showResult } from "./results.ts";

/** These neither run the project's code nor call a model. Any other command needs trust, also one added later. */
const HARMLESS = new Set([
  FINDINGS,
  APPLY_PATCH,
  "civguard.createFiles",
  "civguard.init",
  "civguard.showBound",
  "civguard.showResult",
]);

export async function execute(
  previews: Previews,
  client: lsp.LanguageClient,
  command: string,
  args: unknown[],
): Promise<unknown> {
  if (!vscode.workspace.isTrusted && !HARMLESS.has(command)) {
    void askForTrust();
    return undefined;
  }
  const wantsPreview = command === FIX_WITH_MODEL;
  const options = wantsPreview ? { preview: true } : JOBS.has(command) && { quiet: true };
  const before = activity();
  try {
    const answer = await send(client, command, options ? [{ ...(args[0] as object), ...options }] : args);
    // The server has said why it did nothing.
    if (answer === null) return answer;
    if (wantsPreview && isProposal(answer)) await previews.show(answer.patch, answer.message, activity() !== before);
    else if (wantsPreview) void explain((answer as PatchAnswer).message);
    else if (JOBS.has(command)) void showResult(answer as JobAnswer);
    return answer;
  } catch (error) {
    const cancelled = error instanceof lsp.ResponseError && error.code === lsp.LSPErrorCodes.RequestCancelled;
    if (!client.isRunning()) tell(lsp.MessageType.Warning, "The job ended with the server. Choose it again.");
    else if (!cancelled) tell(lsp.MessageType.Error, `civguard: ${(error as Error).message}`);
    return undefined;
  }
}

/** Differs between two moments if the user has typed or gone to another file. */
function activity(): string {
  const document = vscode.window.activeTextEditor?.document;
  return `${document?.uri.toString()} ${document?.version}`;
}

async function askForTrust(): Promise<void> {
  const message = "In Restricted Mode, civguard neither runs the project's code nor calls a model.";
  if (await vscode.window.showWarningMessage(message, "Manage Workspace Trust")) {
    await vscode.commands.executeCommand("workbench.trust.manage");
  }
}

async function explain(whyNoPatch: string): Promise<void> {
  const choice = await vscode.window.showWarningMessage(withoutLinks(whyNoPatch), "Choose a Model", "Set the API Key");
  if (choice) await vscode.commands.executeCommand(choice === "Choose a Model" ? "civguard.openModelSettings" : "civguard.setApiKey");
}

/** The library shows progress in the status bar, where no Cancel button is in sight. This uses a notification. */
async function send(client: lsp.LanguageClient, command: string, args: unknown[]): Promise<unknown> {
  const workDoneToken = randomUUID();
  const cancellation = new vscode.CancellationTokenSource();
  let notification: vscode.Progress<{ message?: string; increment?: number }> | undefined;
  let close = (): void => {};
  let percentage = 0;

  const listener = client.onProgress(lsp.WorkDoneProgress.type, workDoneToken, (step) => {
    if (step.kind !== "report") close();
    if (step.kind === "end") return;
    if (step.kind === "begin") {
      percentage = 0;
      const { title, cancellable } = step;
      const options = { location: vscode.ProgressLocation.Notification, title: withoutLinks(title), cancellable };
      void vscode.window.withProgress(options, (progress, token) => {
        notification = progress;
        token.onCancellationRequested(() => cancellation.cancel());
        return new Promise<void>((resolve) => (close = resolve));
      });
    }
    const increment = step.percentage === undefined ? undefined : step.percentage - percentage;
    percentage = step.percentage ?? percentage;
    notification?.report({ message: step.message && withoutLinks(step.message), increment });
  });
  try {
    const params = { command, arguments: args, workDoneToken };
    return await client.sendRequest(lsp.ExecuteCommandRequest.type, params, cancellation.token);
  } finally {
    close();
    listener.dispose();
    cancellation.dispose();
  }
}
