// The findings view: one group for each interface function through which an attacker's values cross.

import * as path from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import type { Location } from "vscode-languageclient";
import { FIX_WITH_MODEL, isLeftOpen, type Finding, type Listing } from "./protocol.ts";

/** Each status's icon and colour, in the order in which findings are listed. */
const LOOKS: Record<string, [icon: string, colour: string]> = {
  open: ["error", "problemsErrorIcon.foreground"],
  contained: ["lock", "problemsWarningIcon.foreground"],
  guarded: ["shield", "problemsInfoIcon.foreground"],
  narrowed: ["pass", "problemsWarningIcon.foreground"],
  closed: ["pass-filled", "testing.iconPassed"],
  suppressed: ["mute", "disabledForeground"],
};

function icon({ status, evidence }: Finding): vscode.ThemeIcon {
  const unconfirmed = status === "open" && evidence === "static";
  const [name, colour] = unconfirmed
    ? ["warning", "problemsWarningIcon.foreground"]
    : (LOOKS[status] ?? ["circle-outline", "foreground"]);
  return new vscode.ThemeIcon(name, new vscode.ThemeColor(colour));
}

function byUrgency(one: Finding, other: Finding): number {
  const order = Object.keys(LOOKS);
  return (
    Number(!one.site) - Number(!other.site) ||
    order.indexOf(one.status) - order.indexOf(other.status) ||
    Number(one.evidence === "static") - Number(other.evidence === "static") ||
    (one.site?.file ?? "").localeCompare(other.site?.file ?? "") ||
    (one.site?.line ?? 0) - (other.site?.line ?? 0)
  );
}

function opening({ uri, range: { start } }: Location): [vscode.Uri, vscode.TextDocumentShowOptions] {
  const position = new vscode.Position(start.line, start.character);
  return [vscode.Uri.parse(uri), { selection: new vscode.Range(position, position) }];
}

export class FindingItem extends vscode.TreeItem {
  readonly root: string;
  readonly finding: Finding;

  constructor(root: string, finding: Finding) {
    const { site, status, locations } = finding;
    super(site ? (site.unit ?? site.function) : (finding.origins[0] ?? finding.id));
    this.root = root;
    this.finding = finding;
    this.id = `${root} ${finding.id}`;
    this.iconPath = icon(finding);
    this.description = [
      status !== "open" && status,
      site && `${path.posix.basename(site.file)}:${site.line}`,
      finding.class,
    ]
      .filter(Boolean)
      .join(" · ");
    this.tooltip = [finding.message, finding.reason, site && `In ${site.function}, ${site.file}:${site.line}`]
      .filter(Boolean)
      .join("\n");
    // The menus in package.json look for these words.
    this.contextValue = [
      "finding",
      locations.site && "placed",
      locations.site && status === "open" && "fixable",
      locations.boundary && "boundary",
      finding.page && "result",
    ]
      .filter(Boolean)
      .join(" ");
    if (locations.site) this.command = { title: "Open", command: "vscode.open", arguments: opening(locations.site) };
  }

  async askModel(): Promise<void> {
    await this.show("site");
    await vscode.commands.executeCommand(FIX_WITH_MODEL, { root: this.root, id: this.finding.id });
  }

  async show(place: "site" | "boundary"): Promise<vscode.TextEditor | null> {
    const location = this.finding.locations[place];
    return location && vscode.window.showTextDocument(...opening(location));
  }
}

class Group extends vscode.TreeItem {
  readonly children: vscode.TreeItem[] = [];

  constructor(id: string, label: string, description: string, iconName: string) {
    super(label, vscode.TreeItemCollapsibleState.Expanded);
    this.id = id;
    this.description = description;
    this.iconPath = new vscode.ThemeIcon(iconName);
  }
}

function boundaries({ root, findings }: Listing["projects"][number]): Group[] {
  const groups = new Map<string, Group>();
  for (const finding of findings.filter(({ status }) => status !== "dismissed").sort(byUrgency)) {
    const label = finding.site ? (finding.entry ?? "Unknown entry") : "Crashes with no site";
    const direction = finding.site && finding.attacker ? `${finding.attacker} → ${finding.victim}` : "";
    const id = `${root} ${label} ${direction}`;
    const group = groups.get(id) ?? new Group(id, label, direction, finding.site ? "arrow-swap" : "question");
    group.children.push(new FindingItem(root, finding));
    groups.set(id, group);
  }
  return [...groups.values()];
}

export class FindingsView implements vscode.TreeDataProvider<vscode.TreeItem> {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeTreeData = this.changed.event;
  readonly view = vscode.window.createTreeView("civguard.findingsView", { treeDataProvider: this, showCollapseAll: true });
  private top: Group[] = [];
  private projects: Listing["projects"] = [];

  update(listing: Listing | undefined): void {
    const projects = listing?.projects ?? [];
    // Each redraw flashes a progress bar.
    if (isDeepStrictEqual(projects, this.projects)) return;
    this.projects = projects;
    const folders = projects.map((project) => {
      const folder = new Group(project.root, path.posix.basename(vscode.Uri.parse(project.root).path), "", "folder");
      folder.children.push(...boundaries(project));
      return folder;
    });
    this.top = projects.length > 1 ? folders : projects.flatMap(boundaries);
    const value = projects.flatMap(({ findings }) => findings).filter(isLeftOpen).length;
    this.view.badge = { value, tooltip: `${value} left open` };
    this.changed.fire();
  }

  getTreeItem(item: vscode.TreeItem): vscode.TreeItem {
    return item;
  }

  getChildren(parent?: vscode.TreeItem): vscode.TreeItem[] {
    return parent instanceof Group ? parent.children : this.top;
  }
}
