// Which binary is started, and with which model. Only the user has a say in either, never the workspace.

import * as fs from "node:fs/promises";
import * as path from "node:path";
import * as vscode from "vscode";

export interface Launch {
  command: string;
  /** Added to VS Code's own environment. */
  variables: Record<string, string | undefined>;
}

/** The settings' scopes already keep workspaces out. This would, even if a scope were widened by mistake. */
function userSetting(name: string): string {
  const value = vscode.workspace.getConfiguration("civguard").inspect(name)?.globalValue;
  return typeof value === "string" ? value.trim() : "";
}

/** Each endpoint has a key of its own, so that trying another one does not hand it the last one's key. */
function secretName(): string {
  return `apiKey ${userSetting("model.provider")} ${userSetting("model.baseUrl")}`;
}

function endpoint(): string {
  return userSetting("model.baseUrl") || userSetting("model.provider") || "the model in civguard's configuration file";
}

export async function chosenLaunch(context: vscode.ExtensionContext): Promise<Launch> {
  const bundled = context.asAbsolutePath(process.platform === "win32" ? "server/civguard.exe" : "server/civguard");
  const command = userSetting("server.path") || bundled;
  if (!path.isAbsolute(command)) {
    throw new Error(`civguard.server.path has to be an absolute path, and it is "${command}".`);
  }
  await fs.access(command, fs.constants.X_OK).catch(() => {
    throw new Error(`${command} is not a program. Set civguard.server.path to one, or clear it to use the bundled server.`);
  });
  const chosen = {
    CIVGUARD_PROVIDER: userSetting("model.provider"),
    CIVGUARD_BASE_URL: userSetting("model.baseUrl"),
    CIVGUARD_MODEL: userSetting("model.name"),
    CIVGUARD_API_KEY: vscode.workspace.isTrusted ? await context.secrets.get(secretName()) : undefined,
  };
  return { command, variables: Object.fromEntries(Object.entries(chosen).filter(([, value]) => value)) };
}

export async function setApiKey(secrets: vscode.SecretStorage, takeEffect: () => Promise<void>): Promise<void> {
  const name = secretName();
  const key = await vscode.window.showInputBox({
    title: `API key for ${endpoint()}`,
    prompt: "It is kept in VS Code's secret storage.",
    password: true,
    ignoreFocusOut: true,
  });
  if (!key?.trim()) return;
  await secrets.store(name, key.trim());
  await takeEffect();
  void vscode.window.showInformationMessage(`The key is stored for ${endpoint()}.`);
}

export async function forgetApiKey(secrets: vscode.SecretStorage): Promise<void> {
  await secrets.delete(secretName());
  void vscode.window.showInformationMessage(`VS Code now holds no key for ${endpoint()}.`);
}
