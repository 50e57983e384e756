// Shows the server's words. They can quote a project or a model, so they have to stay text.

import * as vscode from "vscode";
import { MessageType, type MessageActionItem, type ShowMessageRequestParams } from "vscode-languageclient";

/** Notifications turn `[label](command:…)` into a link that runs the command. */
export function withoutLinks(text: string): string {
  return text.replaceAll("](", "] (");
}

export function tell(type: MessageType, message: string): void {
  const text = withoutLinks(message);
  if (type === MessageType.Error) void offerLog(text);
  else if (type === MessageType.Warning) void vscode.window.showWarningMessage(text);
  else void vscode.window.showInformationMessage(text);
}

async function offerLog(error: string): Promise<void> {
  if (await vscode.window.showErrorMessage(error, "Show the Log")) await vscode.commands.executeCommand("civguard.showLog");
}

/** A dialog, because a notification would fold and cut the shell commands that the user is to consent to. */
export async function ask({ type, message, actions }: ShowMessageRequestParams): Promise<MessageActionItem | null> {
  if (!actions?.length) {
    tell(type, message);
    return null;
  }
  const [question = "", ...rest] = message.split("\n");
  const items = actions.map((action) => ({ title: action.title, isCloseAffordance: action.title === "Cancel", action }));
  const options = { modal: true, detail: rest.join("\n").trim() };
  return (await vscode.window.showWarningMessage(question, options, ...items))?.action ?? null;
}
