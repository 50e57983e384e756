// Every command of the server passes through here, for Workspace Trust, progress and the preview of patches.

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import * as lsp from "vscode-languageclient/node";
import { tell, withoutLinks } from "./messages.ts";
import type { Previews } from "./preview.ts";
import { APPLY_PATCH, FINDINGS, FIX_WITH_MODEL, isProposal, type PatchAnswer } from "./protocol.ts";

/** These neither run the project's code nor call a model. Any other command needs trust, also one added later. */
const HARMLESS = new Set([FINDINGS, APPLY_PATCH, "civguard.createFiles", "civguard.showBound"]);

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
  const before = activity();
  try {
    const answer = await send(client, command, wantsPreview ? [{ ...(args[0] as object), preview: true }] : args);
    if (wantsPreview && isProposal(answer)) await previews.show(answer.patch, answer.message, activity() !== before);
    else if (wantsPreview) void explain((answer as PatchAnswer).message);
    return answer;
  } catch (error) {
    const cancelled = error instanceof lsp.ResponseError && error.code === lsp.LSPErrorCodes.RequestCancelled;
    if (!cancelled) tell(lsp.MessageType.Error, `civguard: ${(error as Error).message}`);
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
  if (await vscode.window.showWarningMessage(withoutLinks(whyNoPatch), "Choose a Model")) {
    await vscode.commands.executeCommand("civguard.openModelSettings");
  }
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
