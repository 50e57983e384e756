// Shows what a job has come to: its page beside the code, and a notification that leads to the page and its log.

import * as vscode from "vscode";
import { withoutLinks } from "./messages.ts";
import type { JobAnswer } from "./protocol.ts";

let lastOpened: string | undefined;

/** Takes the place of the last page, and leaves the user the keyboard. */
export async function openPage(page: string): Promise<void> {
  const uri = vscode.Uri.parse(page);
  const last = vscode.window.visibleTextEditors.find(({ document }) => document.uri.toString() === lastOpened);
  lastOpened = uri.toString();
  const viewColumn = last?.viewColumn ?? vscode.ViewColumn.Beside;
  await vscode.window.showTextDocument(uri, { viewColumn, preserveFocus: true, preview: true });
}

export async function showResult({ message, succeeded, page, log }: JobAnswer): Promise<void> {
  if (page) await openPage(page);
  // A notification with a button is shown whole.
  const buttons = log ? ["Show the Log"] : [];
  const show = succeeded ? vscode.window.showInformationMessage : vscode.window.showWarningMessage;
  if ((await show(withoutLinks(message), ...buttons)) && log) await openPage(log);
}
