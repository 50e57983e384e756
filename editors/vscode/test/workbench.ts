// Real VS Code in a fresh profile: code-server on loopback, driven through Chromium as a user would.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium, type Locator, type Page } from "playwright-core";

const PATIENCE_MS = 120_000;
const WINDOW = { width: 1280, height: 760 };
/** The other built-in extensions only slow the start, and some send telemetry whatever the flags say. */
const BUILT_IN = ["cpp", "theme-defaults", "theme-seti"];
const LOOPBACK_ONLY = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic", "--disable-gpu"];

export function required(variable: string): string {
  const value = process.env[variable];
  if (!value) throw new Error(`${variable} is not set. Run these tests through tests/editors.`);
  return value;
}

export async function until(what: string, holds: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await holds())) {
    if (Date.now() > deadline) throw new Error(`Timed out waiting until ${what}`);
    await sleep(100);
  }
}

export function writeJson(file: string, value: object): void {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, JSON.stringify(value, null, 2));
}

export class Workbench {
  readonly page: Page;
  readonly close: () => Promise<void>;

  private constructor(page: Page, close: () => Promise<void>) {
    this.page = page;
    this.close = close;
  }

  /** Installs the .vsix in the profile under `home`, and opens the folder. */
  static async open(home: string, vsix: string, folder: string): Promise<Workbench> {
    const installation = required("CODE_SERVER");
    const entry = path.join(installation, "out/node/entry.js");
    for (const name of BUILT_IN) {
      const source = path.join(installation, "lib/vscode/extensions", name);
      fs.cpSync(source, path.join(home, "builtin-extensions", name), { recursive: true });
    }
    const profile = ["user-data", "extensions", "builtin-extensions"].map((it) => `--${it}-dir=${path.join(home, it)}`);
    const env = { PATH: process.env.PATH, HOME: home, EXTENSIONS_GALLERY: "{}" };
    execFileSync(process.execPath, [entry, ...profile, "--disable-telemetry", "--install-extension", vsix], { env });

    const flags = ["--auth=none", "--bind-addr=127.0.0.1:0", "--disable-telemetry", "--disable-update-check"];
    // In a process group of its own, because its children outlive it.
    const server = spawn(process.execPath, [entry, ...profile, ...flags], { env, detached: true });
    const stop = (): void => void process.kill(-server.pid!, "SIGKILL");
    process.once("exit", stop).once("SIGINT", () => process.exit(130)).once("SIGTERM", () => process.exit(143));
    let log = "";
    for (const stream of [server.stdout, server.stderr]) stream.on("data", (data) => (log += data));

    const browser = await chromium.launch({ executablePath: required("CHROMIUM"), args: LOOPBACK_ONLY });
    const page = await browser.newPage({ viewport: WINDOW, colorScheme: "dark" });
    page.setDefaultTimeout(PATIENCE_MS);
    const address = (): string | undefined => /listening on (http:\S+)/.exec(log)?.[1];
    await until("code-server listens", () => address() !== undefined || server.exitCode !== null);
    if (!address()) throw new Error(`code-server did not start:\n${log}`);
    await page.goto(`${address()}?folder=${encodeURIComponent(folder)}`);
    return new Workbench(page, async () => {
      await browser.close();
      process.off("exit", stop);
      stop();
      await once(server, "exit");
    });
  }

  find(selector: string, hasText?: string | RegExp): Locator {
    return this.page.locator(selector, { hasText }).filter({ visible: true }).first();
  }

  async see(selector: string, hasText?: string | RegExp): Promise<string> {
    return this.find(selector, hasText).innerText();
  }

  async press(...keys: string[]): Promise<void> {
    for (const key of keys) await this.page.keyboard.press(key);
  }

  private async quickOpen(typed: string, row: string): Promise<void> {
    await this.press("F1");
    await this.find(".quick-input-box input").fill(typed);
    await this.find(".quick-input-list .monaco-list-row.focused", row).waitFor();
    await this.press("Enter");
  }

  async command(title: string): Promise<void> {
    await this.quickOpen(`>${title}`, title);
  }

  async goTo(file: string, line = 1, column = 1): Promise<void> {
    await this.quickOpen(`${file}:${line}:${column}`, path.basename(file));
    await this.find(".editor-group-container.active .tab.active", path.basename(file)).waitFor();
    await this.see(".statusbar-item", `Ln ${line}, Col ${column}`);
  }

  /** Opens the quick-fix menu at the cursor, and gives the row with this title. */
  async quickFix(title: RegExp): Promise<Locator> {
    const row = this.find(".action-widget .monaco-list-row", title);
    // VS Code drops the request if diagnostics arrive meanwhile.
    await until(`the menu offers ${title}`, async () => {
      await this.press("Escape", "Control+.");
      return row.waitFor({ timeout: 3000 }).then(() => true, () => false);
    });
    return row;
  }

  async choose(title: RegExp): Promise<void> {
    await (await this.quickFix(title)).hover({ force: true });
    // The menu is covered until the pointer has moved.
    await this.find(".action-widget .monaco-list-row", title).click();
  }

  /** Types the start of a word, and accepts a completion. */
  async suggest(typed: string, label: string): Promise<void> {
    await this.page.keyboard.insertText(typed);
    await this.press("Control+Space");
    await this.see(".suggest-widget .monaco-list-row.focused", label);
    await this.press("Enter");
  }

  /** At twice the window's size, which Playwright could do only by drawing every frame so. */
  async photograph(name: string): Promise<void> {
    const clip = { x: 0, y: 0, ...WINDOW, scale: 2 };
    const devtools = await this.page.context().newCDPSession(this.page);
    const { data } = await devtools.send("Page.captureScreenshot", { clip });
    fs.mkdirSync(required("SCREENSHOTS"), { recursive: true });
    fs.writeFileSync(path.join(required("SCREENSHOTS"), name), data, "base64");
  }

  /** A hover opens with a quarter of the editor's height at most. */
  async pullHoverOpen(): Promise<void> {
    const { x, y, width, height } = (await this.find(".monaco-resizable-hover").boundingBox())!;
    await this.page.mouse.move(x + width / 2, y + height - 1);
    await this.page.mouse.down();
    await this.page.mouse.move(x + width / 2, WINDOW.height - 30, { steps: 2 });
    await this.page.mouse.up();
  }

  /** A line of code that is on the screen. */
  line(text: string): Locator {
    return this.find(".view-line", text);
  }

  async answer(notification: string | RegExp, button: string): Promise<void> {
    await this.find(".notification-toast", notification).getByRole("button", { name: button, exact: true }).click();
  }
}
