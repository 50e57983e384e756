// Builds a .vsix for this platform, with the server inside. It needs Node.js 22.18 or later.

import { execFileSync, execSync } from "node:child_process";
import * as fs from "node:fs";
import * as path from "node:path";
import { parseArgs } from "node:util";
import manifest from "./package.json" with { type: "json" };

const here = import.meta.dirname;
const root = path.resolve(here, "../..");
const stage = path.join(root, "target/vsix");
const binary = process.platform === "win32" ? "civguard.exe" : "civguard";
const target = `${process.platform}-${process.arch === "arm" ? "armhf" : process.arch}`;

function buildServer(): string {
  execFileSync("cargo", ["build", "--release", "--locked"], { cwd: root, stdio: "inherit" });
  return path.resolve(root, process.env.CARGO_TARGET_DIR ?? "target", "release", binary);
}

/** The licences of the bundled packages ask for their text to travel with the code. */
function notices(inputs: string[]): string {
  const folders = new Set(inputs.flatMap((input) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? []));
  const texts = [...folders].sort().map((folder) => {
    const licence = fs.readdirSync(path.join(here, folder)).find((name) => /^licen[cs]e/i.test(name));
    if (!licence) throw new Error(`${folder} has no licence file`);
    return `${folder.replace(/.*node_modules\//, "")}\n\n${fs.readFileSync(path.join(here, folder, licence), "utf8")}`;
  });
  return texts.join("\n\n");
}

const { values } = parseArgs({ options: { server: { type: "string" }, out: { type: "string" } } });
const out = path.resolve(values.out ?? path.join(root, "target", `civguard-${manifest.version}-${target}.vsix`));
const server = path.resolve(values.server ?? buildServer());
if (!fs.existsSync(path.join(here, "node_modules"))) {
  execSync("npm ci --ignore-scripts --no-audit --no-fund", { cwd: here, stdio: "inherit" });
}
const { build } = await import("esbuild");
const { createVSIX } = await import("@vscode/vsce");

fs.rmSync(stage, { recursive: true, force: true });
const { metafile } = await build({
  absWorkingDir: here,
  entryPoints: ["src/extension.ts"],
  outfile: path.join(stage, manifest.main),
  bundle: true,
  minify: true,
  platform: "node",
  target: "node20",
  external: ["vscode"],
  metafile: true,
});
fs.cpSync(server, path.join(stage, "server", binary), { dereference: true });
for (const file of [
  "editors/vscode/README.md",
  "editors/vscode/media",
  "docs/civguard.schema.json",
  "snippets/oracles.code-snippets",
  "LICENSE-APACHE",
  "LICENSE-MIT",
]) {
  fs.cpSync(path.join(root, file), path.join(stage, path.basename(file)), { recursive: true });
}
fs.writeFileSync(path.join(stage, "NOTICES.txt"), notices(Object.keys(metafile.inputs)));
const shipped = { ...manifest, scripts: undefined, dependencies: undefined, devDependencies: undefined };
fs.writeFileSync(path.join(stage, "package.json"), JSON.stringify({ ...shipped, files: fs.readdirSync(stage) }));

await createVSIX({
  cwd: stage,
  packagePath: out,
  target,
  dependencies: false,
  allowMissingRepository: true,
  skipLicense: true,
});
