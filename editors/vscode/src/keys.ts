// API keys. Each belongs to one endpoint, so that trying another one does not hand it the last one's key.

import * as vscode from "vscode";
import { withoutLinks } from "./messages.ts";
import { userSetting } from "./settings.ts";

const HOSTED: Record<string, string> = { openai: "https://api.openai.com", anthropic: "https://api.anthropic.com" };

/** The names under which the endpoint's key can be stored. An address keeps its key when the provider changes. */
function secretNames(): string[] {
  const [provider, address] = [userSetting("model.provider"), userSetting("model.baseUrl")];
  const providers = address ? [provider, "", ...Object.keys(HOSTED)] : [provider];
  return providers.map((it) => `apiKey ${it} ${address}`);
}

export async function storedKey(secrets: vscode.SecretStorage): Promise<string | undefined> {
  return (await Promise.all(secretNames().map((name) => secrets.get(name)))).find(Boolean);
}

/** `origin` is where the server would send a request now, which its configuration file can decide too. */
function endpoint(origin: string | null | undefined): string | undefined {
  return userSetting("model.baseUrl") || (origin ?? HOSTED[userSetting("model.provider")]);
}

function write(name: string, value: string): Thenable<void> {
  return vscode.workspace.getConfiguration("civguard").update(name, value, vscode.ConfigurationTarget.Global);
}

/** A key that was stored before the address would belong to another endpoint, so the address is settled first. */
async function settleEndpoint(current: string | undefined): Promise<string | undefined> {
  if (userSetting("model.baseUrl")) return current;
  const other = { label: "Another address…", description: "Ollama, llama.cpp, vLLM, OpenRouter or a gateway", provider: "" };
  const known = current
    ? [{ label: current, provider: "" }]
    : Object.entries(HOSTED).map(([provider, label]) => ({ label, provider }));
  const choice = await vscode.window.showQuickPick([...known, other], { title: "Where is the key to be sent?", ignoreFocusOut: true });
  if (choice !== other) {
    if (choice?.provider) await write("model.provider", choice.provider);
    return choice?.label;
  }
  const typed = await vscode.window.showInputBox({
    title: "The model's address",
    placeHolder: "http://localhost:11434/v1",
    ignoreFocusOut: true,
    validateInput: (text) => (/^https?:\/\/\S+$/.test(text.trim()) ? null : "It starts with http:// or https://."),
  });
  if (typed) await write("model.baseUrl", typed.trim());
  return typed?.trim();
}

export async function setApiKey(
  secrets: vscode.SecretStorage,
  origin: string | null | undefined,
  takeEffect: () => Promise<void>,
): Promise<void> {
  const address = await settleEndpoint(endpoint(origin));
  if (!address) return;
  const [name = "", ...others] = secretNames();
  const key = await vscode.window.showInputBox({
    title: `API key for ${address}`,
    prompt: "It is kept in VS Code's secret storage.",
    password: true,
    ignoreFocusOut: true,
  });
  if (!key?.trim()) return;
  await secrets.store(name, key.trim());
  for (const old of others.filter((it) => it !== name)) await secrets.delete(old);
  await takeEffect();
  void vscode.window.showInformationMessage(withoutLinks(`The key is stored for ${address}, and is sent nowhere else.`));
}

export async function forgetApiKey(secrets: vscode.SecretStorage, origin: string | null | undefined): Promise<void> {
  for (const name of secretNames()) await secrets.delete(name);
  void vscode.window.showInformationMessage(withoutLinks(`VS Code now holds no key for ${endpoint(origin) ?? "the model"}.`));
}
