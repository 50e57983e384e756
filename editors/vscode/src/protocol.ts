// The server's commands and answers, as far as the extension uses them. See docs/language-server.md.

import type { Location } from "vscode-languageclient";

export const FINDINGS = "civguard.findings";
export const FIX_WITH_MODEL = "civguard.fixWithModel";
export const APPLY_PATCH = "civguard.applyPatch";
/** The commands whose answer is a `JobAnswer`, or null. */
export const JOBS = new Set(["civguard.fixAndVerify", "civguard.verify", "civguard.contain"]);

export interface JobAnswer {
  message: string;
  succeeded: boolean;
  page: string | null;
  log: string | null;
}

export interface Listing {
  model: { provider: string; name: string; baseUrl: string } | null;
  modelProblem: string | null;
  modelOrigin: string | null;
  projects: { root: string; policy: string; findings: Finding[] }[];
}

export interface Finding {
  id: string;
  /** Not a union, because a later server may add values. */
  status: string;
  evidence: string;
  message: string;
  reason: string | null;
  class: string | null;
  entry: string | null;
  attacker: string | null;
  victim: string | null;
  origins: string[];
  page: string | null;
  site: { file: string; line: number; function: string; unit: string | null } | null;
  locations: { site: Location | null; boundary: Location | null };
}

export interface Patch {
  id: string;
  title: string;
  verdict: string;
  files: { file: string; before: string | null; after: string }[];
}

export interface PatchAnswer {
  applied: boolean;
  message: string;
  patch: Patch | null;
}

/** Whether the finding would make `civguard check` fail. */
export function isLeftOpen(finding: Finding): boolean {
  return ["open", "guarded", "contained"].includes(finding.status);
}

/** Whether a command's answer holds a patch that has yet to be applied. */
export function isProposal(answer: unknown): answer is PatchAnswer & { patch: Patch } {
  const { applied, patch } = (answer ?? {}) as Partial<PatchAnswer>;
  return applied === false && Array.isArray(patch?.files);
}
