// Completion and hover in civguard.toml from its JSON Schema, for users who have no TOML extension.

import * as vscode from "vscode";
import { policyPattern } from "./settings.ts";

export interface Schema {
  description?: string;
  type?: string;
  const?: string;
  enum?: string[];
  oneOf?: Schema[];
  items?: Schema;
  properties?: Record<string, Schema>;
}

const HEADER = /^\s*\[+\s*([\w.]+)\s*\]/;
const KEY = /^\s*(\w+)\s*=/;

function lookUp(root: Schema, names: string[]): Schema | undefined {
  return names.reduce<Schema | undefined>((schema, name) => (schema?.items ?? schema)?.properties?.[name], root);
}

/** The dotted name of the table that a line is in. */
function tableAt(document: vscode.TextDocument, line: number): string[] {
  for (; line >= 0; line--) {
    const name = HEADER.exec(document.lineAt(line).text)?.[1];
    if (name) return name.split(".");
  }
  return [];
}

function tables(parent: Schema, prefix = ""): [header: string, schema: Schema][] {
  return Object.entries(parent.properties ?? {}).flatMap(([name, schema]): [string, Schema][] => {
    if (schema.items?.properties) return [[`[[${prefix}${name}]]`, schema]];
    return schema.properties ? [[`[${prefix}${name}]`, schema], ...tables(schema, `${prefix}${name}.`)] : [];
  });
}

function choices(schema: Schema | undefined): Schema[] {
  if (!schema) return [];
  if (schema.const) return [schema];
  return schema.enum?.map((value) => ({ const: value })) ?? (schema.oneOf ?? [schema.items]).flatMap(choices);
}

function item(label: string, snippet: string, { description }: Schema, range?: vscode.Range): vscode.CompletionItem {
  const insertText = new vscode.SnippetString(snippet);
  const documentation = new vscode.MarkdownString(description);
  return { label, insertText, documentation, range, kind: vscode.CompletionItemKind.Property };
}

function complete(root: Schema, document: vscode.TextDocument, position: vscode.Position): vscode.CompletionItem[] {
  const line = document.lineAt(position);
  const typed = line.text.slice(0, position.character);
  const table = tableAt(document, position.line - 1);
  const key = KEY.exec(typed)?.[1];
  if (key) {
    const quote = typed.split('"').length % 2 === 0 ? "" : '"';
    return choices(lookUp(root, [...table, key])).map((one) => item(`${one.const}`, quote + one.const + quote, one));
  }
  if (!/^\s*\[*[\w.]*\]*\s*$/.test(line.text)) return [];

  const whole = line.range.with(position.with(undefined, Math.min(line.firstNonWhitespaceCharacterIndex, position.character)));
  const headers = tables(root).map(([header, schema]) => ({ ...item(header, header, schema, whole), sortText: `~${header}` }));
  const current = lookUp(root, table);
  const keys = Object.entries((current?.items ?? current)?.properties ?? {})
    .filter(([, schema]) => !(schema.items ?? schema).properties)
    .map(([name, schema]) => {
      const value = schema.type === "array" ? '["$0"]' : schema.type === "object" ? "{ $0 }" : '"$0"';
      return item(name, `${name} = ${value}`, schema, whole);
    });
  return [...keys, ...headers];
}

function hover(root: Schema, document: vscode.TextDocument, position: vscode.Position): vscode.Hover | undefined {
  const { text } = document.lineAt(position);
  const [start, key] = KEY.exec(text) ?? [];
  if (start ? position.character >= start.length : !HEADER.test(text)) return undefined;
  const schema = lookUp(root, [...tableAt(document, position.line), ...(key ? [key] : [])]);
  if (!schema?.description) return undefined;
  const values = choices(schema).map((one) => `- \`${one.const}\`${one.description ? `: ${one.description}` : ""}`);
  return new vscode.Hover(new vscode.MarkdownString([schema.description, "", ...values].join("\n")));
}

export function registerSchemaHelp(root: Schema): vscode.Disposable[] {
  // That extension gives the same help, from the `tomlValidation` entry in package.json.
  if (vscode.extensions.getExtension("tamasfe.even-better-toml")) return [];
  const policy = { pattern: policyPattern() };
  const provideCompletionItems = complete.bind(null, root);
  return [
    vscode.languages.registerCompletionItemProvider(policy, { provideCompletionItems }, "[", '"'),
    vscode.languages.registerHoverProvider(policy, { provideHover: hover.bind(null, root) }),
  ];
}
