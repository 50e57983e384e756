// Which binary is started, and with which model. Only the user has a say in either, never the workspace.

import * as fs from "node:fs/promises";
import * as path from "node:path";
import * as vscode from "vscode";
import { storedKey } from "./keys.ts";
import { policyPattern, userSetting } from "./settings.ts";

export interface Launch {
  command: string;
  /** Added to VS Code's own environment. */
  variables: Record<string, string | undefined>;
  /** The policies among the open files. A client cannot change which documents it sends. */
  policyPattern: string;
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
    CIVGUARD_API_KEY: vscode.workspace.isTrusted ? await storedKey(context.secrets) : undefined,
  };
  const variables = Object.fromEntries(Object.entries(chosen).filter(([, value]) => value));
  return { command, variables, policyPattern: policyPattern() };
}
