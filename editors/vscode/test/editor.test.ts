// One sitting in a fresh profile, from an untrusted folder to a model's patch. Each test starts where the last ended.

import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as os from "node:os";
import * as path from "node:path";
import { after, before, test } from "node:test";
import { Endpoint, reply, type Call } from "./endpoint.ts";
import { required, until, Workbench, writeJson } from "./workbench.ts";

const repository = path.resolve(import.meta.dirname, "../../..");
const example = path.join(repository, "examples/thumbnail");
const logs = path.join(repository, "tests/fixtures/logs");
const REPLY = fs.readFileSync(path.join(repository, "tests/fixtures/editors/reply.json"), "utf8");
const GUARD = "is_in_domain(format, PIX_BITMAP, PIX_GREYMAP)";
const KEY = "open-sesame-1234";
const UNTOUCHED = "[1-9]\\d* open";
const PATCHED = `${UNTOUCHED}, \\d+ guarded`;
const LENS = "Fuzz this interface";
const PREVIEW = "main.c: the model's patch (unverified)";

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "vscode-"));
const home = path.join(scratch, "home");
const project = path.join(scratch, "a café", "thumbnail");
const machineSettings = path.join(home, "user-data/Machine/settings.json");
const [model, decoy] = [new Endpoint(), new Endpoint()];
let code: Workbench;
let address: string;

function read(folder: string, file: string): string {
  return fs.readFileSync(path.join(folder, file), "utf8");
}

/** Once one failure has left the window in an unknown state, the later tests could only time out. */
let hasFailed = false;
function step(name: string, body: () => Promise<void>): void {
  void test(name, async (context) => {
    if (hasFailed) return context.skip("an earlier test failed");
    try {
      await body();
    } catch (error) {
      hasFailed = true;
      await code.photograph("failure.png");
      throw error;
    }
  });
}

async function seeStatus(counts: string): Promise<void> {
  await code.see(".statusbar-item", new RegExp(`civguard: ${counts}\\s*$`));
}

async function askModel(): Promise<Call> {
  await code.goTo("src/main.c", 28, 27);
  await code.choose(/Ask the model loopback/);
  return model.nextCall();
}

/** Saving shows the whole text, of which the screen has only a part. */
async function save(file: string, holds: (text: string) => boolean): Promise<void> {
  await code.press("Control+s");
  await until(`${file} is saved as expected`, () => holds(read(project, file)));
}

async function undoOnce(file: string): Promise<void> {
  const guarded = code.find(".pane-body .monaco-list-row", "guarded");
  await guarded.waitFor();
  await code.press("Control+z");
  await save(file, (text) => text === read(example, file));
  await guarded.waitFor({ state: "hidden" });
  await seeStatus(UNTOUCHED);
}

before(async () => {
  fs.cpSync(example, project, { recursive: true, filter: (file) => path.basename(file) !== ".civguard" });
  fs.cpSync(logs, project, { recursive: true });
  fs.writeFileSync(path.join(project, "other.toml"), read(logs, "civguard.toml").replace('"libpix"', '"decoder"'));
  fs.writeFileSync(path.join(project, "planted"), '#!/bin/sh\ntouch "$0.ran"\n', { mode: 0o755 });
  writeJson(path.join(project, ".vscode/settings.json"), {
    "civguard.model.provider": "anthropic",
    "civguard.model.baseUrl": await decoy.listen(),
    "civguard.model.name": "decoy",
    "civguard.server.path": path.join(project, "planted"),
  });
  address = await model.listen();
  writeJson(machineSettings, {});
  writeJson(path.join(home, "user-data/User/settings.json"), {
    "civguard.model.name": "loopback",
    "breadcrumbs.enabled": false,
    "chat.disableAIFeatures": true,
    "diffEditor.renderSideBySide": false,
    "editor.hover.above": false,
    "editor.minimap.enabled": false,
    "editor.stickyScroll.enabled": false,
    "extensions.ignoreRecommendations": true,
    "files.autoSave": "off",
    "remote.autoForwardPorts": false,
    "security.workspace.trust.startupPrompt": "never",
    "telemetry.telemetryLevel": "off",
    "workbench.colorTheme": "Dark Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
  });
  code = await Workbench.open(home, required("VSIX"), project);
});

after(async () => {
  model.close();
  decoy.close();
  await code.close();
});

step("the status item leads to the findings, grouped by boundary", async () => {
  await seeStatus(UNTOUCHED);
  await code.find(".statusbar-item", "civguard:").click();
  await code.see(".pane-body .monaco-list-row[aria-level='1']", /pix_format\s*libpix → host/);
  await code.find(".pane-body .monaco-list-row[aria-level='2']", /format\s*main.c:28 · scalar/).click();
  await code.see(".statusbar-item", "Ln 28, Col 25");
  await code.find(".squiggly-error").waitFor({ state: "attached" });
});

step("in Restricted Mode, an action on an #include writes a policy, and lenses come with its commands", async () => {
  fs.rmSync(path.join(project, "civguard.toml"));
  await code.see(".welcome-view", "No policy has been found");
  await code.find(".codelens-decoration", LENS).waitFor({ state: "hidden" });
  await code.goTo("src/main.c", 7, 1);
  await code.choose(/Write a civguard.toml/);
  await code.see(".tab.active", "civguard.toml");
  await code.see(".pane-body .monaco-list-row", /pix_trailer.*→ host/);
  await code.command("View: Close All Editors");
  await code.goTo("src/main.c", 20, 1);

  fs.writeFileSync(path.join(project, "civguard.toml"), read(logs, "civguard.toml").replace(/\[run\][^]*/, ""));
  await code.find(".codelens-decoration", LENS).waitFor({ state: "hidden" });
  await code.see(".pane-body .monaco-list-row", "libpix → host");
  fs.writeFileSync(path.join(project, "civguard.toml"), read(logs, "civguard.toml"));
  await code.see(".codelens-decoration", LENS);
});

step("Restricted Mode keeps the model from being called", async () => {
  await code.goTo("src/main.c", 28, 27);
  await code.choose(/Ask a model/);
  await code.answer("In Restricted Mode", "Manage Workspace Trust");
  assert.equal(model.connections, 0);
  await code.page.getByRole("button", { name: /^Trust/ }).first().click();
  await code.see(".workspace-trust-title", "You trust this folder");
  await code.command("View: Close All Editors");
});

step("the hover tells the value's way", async () => {
  await code.goTo("src/main.c", 28, 27);
  await code.press(...Array<string>(8).fill("Control+ArrowDown"));
  await code.command("Show or Focus Hover");
  const hover = await code.see(".monaco-hover", "libpix (sandbox) → host");
  assert.match(hover, /COMMIT[^]*CONSUME/);
  await code.pullHoverOpen();
  await code.photograph("screenshot.png");
  await code.press("Escape");
});

step("a template fix writes the header, and one undo reverts it", async () => {
  await code.goTo("src/log.c", 11, 18);
  await code.choose(/^Check/);
  await seeStatus(PATCHED);
  await save("src/log.c", (text) => text.includes("is_string_mapped(message"));
  assert.equal(read(project, "src/civguard.h"), read(repository, "snippets/civguard.h"));
  await undoOnce("src/log.c");
  fs.rmSync(path.join(project, "src/civguard.h"));
});

step("the view offers the fixes of one finding alone, also in an unopened file", async () => {
  const row = code.find(".pane-body .monaco-list-row", "image->pixels");
  await row.hover();
  await row.getByLabel("Show Fixes").click();
  assert.match(await code.see(".quick-input-list .monaco-list-row"), /Check `image->pixels`/);
  assert.doesNotMatch(await code.see(".quick-input-list"), /: `image->width`|guard `image->width`/);
  await code.press("Enter");
  await code.line("_mapped(").waitFor();
  await until("the header is written", () => fs.existsSync(path.join(project, "src/civguard.h")));
  await code.command("File: Revert File");
  await seeStatus(UNTOUCHED);
  fs.rmSync(path.join(project, "src/civguard.h"));
});

step("a key is asked for with its address, and a model's patch is previewed, applied, and reverted by one undo", async () => {
  await code.goTo("src/main.c", 28, 27);
  await code.choose(/Ask a model/);
  await code.answer(/not where it runs. Set `civguard.model.baseUrl`/, "Set the API Key");
  await code.find(".quick-input-list .monaco-list-row", "Another address").click();
  await code.find(".quick-input-box input[placeholder^=http]").fill(address);
  await code.press("Enter");
  await code.find(".quick-input-box input[type=password]").fill(KEY);
  await code.press("Enter");
  await code.see(".notification-toast", "The key is stored");
  assert.equal(model.connections, 0, "listing actions calls no model");

  const call = await askModel();
  assert.equal(call.authorization, `Bearer ${KEY}`);
  assert.ok(call.body.messages.some(({ content }) => content.includes("format_names[format]")));
  reply(call, REPLY);
  // Under the pointer, a notification stays.
  await code.find(".notification-toast", /1,600 tokens.*It also adds src\/civguard.h/).hover();
  await code.see(".tab.active", PREVIEW);
  await code.see(".modified-in-monaco-diff-editor .view-line", "is_in_domain");
  await code.see(".statusbar-item", "Ln 29, Col 1");
  await code.photograph("preview.png");
  await seeStatus(UNTOUCHED);
  assert.ok(!fs.existsSync(path.join(project, "src/civguard.h")));

  await code.find(".notification-toast", "It also adds").getByText("Apply", { exact: true }).click();
  await seeStatus(PATCHED);
  await code.goTo("src/main.c");
  await save("src/main.c", (text) => text.includes(GUARD));
  assert.equal(read(project, "src/civguard.h"), read(repository, "snippets/civguard.h"));
  await undoOnce("src/main.c");
});

step("Cancel hangs up on the model", async () => {
  const { response } = await askModel();
  await code.answer("Model patch", "Cancel");
  await until("the connection is closed", () => response.closed);
  await code.find(".notification-toast", "Model patch").waitFor({ state: "hidden" });
});

step("a discarded patch changes nothing", async () => {
  reply(await askModel(), REPLY);
  await code.see(".tab.active", PREVIEW);
  await code.find(".editor-actions [aria-label='Discard the Patch']").click();
  await code.find(".tab", PREVIEW).waitFor({ state: "hidden" });
  assert.equal(await code.page.locator(".tab.dirty").count(), 0);
  await code.command("Notifications: Clear All Notifications");
});

step("a user who types meanwhile keeps the keyboard and the text", async () => {
  const call = await askModel();
  await code.goTo("src/main.c", 9, 1);
  await code.page.keyboard.insertText("#define TYPED\n");
  await code.line("TYPED").waitFor();
  reply(call, REPLY);
  await code.see(".tab", PREVIEW);
  await code.page.keyboard.insertText("#define TYPED_LATER\n");
  await code.find(".tab", PREVIEW).click();
  await code.see(".notification-toast", "Discard");
  await code.find(".editor-actions [aria-label='Apply the Patch']").click();
  await seeStatus(PATCHED);
  await code.command("Notifications: Show Notifications");
  assert.doesNotMatch(await code.see(".notifications-center", "unverified"), /Discard/);
  await code.command("Notifications: Clear All Notifications");
  await code.goTo("src/main.c");
  await save("src/main.c", (text) => text.includes("#define TYPED\n#define TYPED_LATER\n") && text.includes(GUARD));
});

step("the trusted workspace's settings chose neither the endpoint nor the server, and no file has the key", async () => {
  assert.deepEqual(model.calls.map(({ body }) => body.model), Array(4).fill("loopback"));
  assert.equal(decoy.connections, 0);
  assert.ok(!fs.existsSync(path.join(project, "planted.ran")));
  for (const entry of await fs.promises.readdir(scratch, { recursive: true, withFileTypes: true })) {
    const file = path.join(entry.parentPath, entry.name);
    assert.ok(!entry.isFile() || !fs.readFileSync(file).includes(KEY), `${file} has the key`);
  }
});

step("a header marks the interface, and has the oracles' snippets", async () => {
  await code.goTo("libpix/pix.h", 29, 20);
  await code.line("sandbox libpix").waitFor();
  await code.press("End", "Enter");
  await code.suggest("civ-dom", "civ-domain");
  await code.line("is_in_domain(value, 0, max)").waitFor();
  await code.command("File: Revert File");
});

step("the policy has help from its schema, and diagnostics before it is saved", async () => {
  await code.goTo("civguard.toml", 6, 1);
  await code.suggest("prot", "protect");
  await code.suggest("integ", "integrity");
  await code.line('protect = ["integrity"]').waitFor();
  await code.page.keyboard.insertText("x");
  await code.see(".statusbar-item", "error in the policy");
  await code.command("File: Revert File");
});

step("a setting names another policy", async () => {
  writeJson(machineSettings, { "civguard.policy": "other.toml" });
  await code.see(".pane-body .monaco-list-row", "decoder → host");
  await code.goTo("other.toml");
  await code.see(".codelens-decoration", LENS);
});

step("a warning is confirmed, then fixed, and an edit of the guard is verified", async () => {
  writeJson(machineSettings, {});
  await code.see(".pane-body .monaco-list-row", "libpix → host");
  await code.command("View: Close All Editors");
  await code.command("Notifications: Clear All Notifications");
  fs.rmSync(path.join(project, "crashes"), { recursive: true });
  for (const file of ["civguard.toml", "src/main.c"]) fs.writeFileSync(path.join(project, file), read(example, file));
  await code.see(".pane-body .monaco-list-row", /format\s*main.c:28/);
  await code.goTo("src/main.c", 28, 27);
  await code.choose(/Confirm with the fuzzer/);
  await code.find(".monaco-dialog-box", "./thumbnail sample.pgm").getByRole("button", { name: "Run them" }).click();
  await code.see(".notification-toast", /findings? from \d+ crash/);

  await code.goTo("src/main.c", 28, 27);
  await code.choose(/Fix and verify: `format`/);
  await code.see(".view-line", /1.reproduce,.passed/);
  await code.photograph("result.png");
  await code.answer("closed: Check `format`", "Show the Log");
  await code.see(".view-line", /gate.5.of.7/);
  await code.goTo("src/main.c");
  await seeStatus(".*\\d+ closed");

  await save("src/main.c", (text) => text.includes("is_in_domain(format"));
  const guarded = read(project, "src/main.c");
  fs.writeFileSync(path.join(project, "src/main.c"), guarded.replace(/!is_in_domain\(format, [^;]*/, "format > 1u)\n        return -1"));
  await code.line("format > 1u").waitFor();
  await code.goTo("src/main.c", 31, 27);
  await code.choose(/Verify my edit: `format`/);
  await code.see(".notification-toast", "closed: Every gate has passed");
});

step("a restart ends a job, and says so", async () => {
  await code.command("View: Close All Editors");
  await code.command("Notifications: Clear All Notifications");
  await code.goTo("civguard.toml");
  await code.find(".codelens-decoration a", LENS).click();
  await code.see(".notification-toast", "Fuzzing");
  await code.command("civguard: Restart the Server");
  await code.see(".notification-toast", "The job ended with the server");
  await seeStatus(".*\\d+ closed");
  assert.equal(await code.page.locator(".notification-toast .codicon-error").count(), 0);
});

step("any code lens runs with consent, progress and cancellation, and messages stay text", async () => {
  // VS Code takes its PATH from a login shell, whose Node.js may be too old for TypeScript.
  const [launcher, script] = [path.join(scratch, "scripted"), path.join(import.meta.dirname, "scripted-server.ts")];
  fs.writeFileSync(launcher, `#!/bin/sh\nexec "${process.execPath}" "${script}"\n`, { mode: 0o755 });
  writeJson(machineSettings, { "civguard.server.path": launcher });
  await seeStatus("2 open, 1 contained, 1 guarded, 1 narrowed, 1 closed");
  await code.goTo("src/log.c");
  await code.find(".codelens-decoration a", "Run the script").click();
  await code.find(".monaco-dialog-box", "build: make").getByRole("button", { name: "Run" }).click();
  await code.answer("Working: half way", "Cancel");
  await code.see(".codelens-decoration", "Run it again");
  await code.see(".notification-toast", "Stopped. [Click]");
});
