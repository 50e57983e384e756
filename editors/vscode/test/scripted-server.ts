#!/usr/bin/env node
// Stands in for the server, to take both editors through a code lens, consent, progress, cancellation and
// every status without building anything. It shows how the clients behave, and nothing about the real server.

import * as lsp from "vscode-languageserver-protocol/node";

const COMMAND = "civguard.scripted";
const connection = lsp.createProtocolConnection(process.stdin, process.stdout);
const range = lsp.Range.create(0, 0, 0, 1);
let uri = "";
let lens = "Run the script";

function finding(status: string, evidence = "fuzzer"): object {
  const unit = `${evidence}_${status}`;
  const site = { file: "src/log.c", line: 1, function: "f", unit };
  const locations = { site: { uri, range }, boundary: null };
  return { id: unit, message: unit, status, evidence, entry: "enter", origins: [], site, locations };
}

async function work(given: lsp.ProgressToken | undefined, cancellation: lsp.CancellationToken): Promise<void> {
  const consent = await connection.sendRequest(lsp.ShowMessageRequest.type, {
    type: lsp.MessageType.Warning,
    message: "Run the project's commands?\nbuild: make",
    actions: [{ title: "Run" }, { title: "Cancel" }],
  });
  if (consent?.title !== "Run") return;
  const token = given ?? "work";
  if (!given) await connection.sendRequest(lsp.WorkDoneProgressCreateRequest.type, { token });
  const cancelled = new Promise((resolve) => {
    cancellation.onCancellationRequested(resolve);
    connection.onNotification(lsp.WorkDoneProgressCancelNotification.type, (it) => void (it.token === token && resolve(it)));
  });
  const progress = (step: lsp.WorkDoneProgressBegin | lsp.WorkDoneProgressReport | lsp.WorkDoneProgressEnd): Promise<void> =>
    connection.sendProgress(lsp.WorkDoneProgress.type, token, step);
  await progress({ kind: "begin", title: "Working", cancellable: true, percentage: 0 });
  await progress({ kind: "report", message: "half way", percentage: 50 });
  await cancelled;
  await progress({ kind: "end" });
  const message = "Stopped. [Click](command:workbench.action.terminal.new)";
  await connection.sendNotification(lsp.ShowMessageNotification.type, { type: lsp.MessageType.Info, message });
  lens = "Run it again";
  await connection.sendRequest(lsp.CodeLensRefreshRequest.type);
}

connection.onRequest(lsp.InitializeRequest.type, (): lsp.InitializeResult => ({
  capabilities: {
    textDocumentSync: lsp.TextDocumentSyncKind.Full,
    codeLensProvider: { resolveProvider: false },
    executeCommandProvider: { commands: [COMMAND, "civguard.findings"] },
  },
}));
connection.onNotification(lsp.DidOpenTextDocumentNotification.type, ({ textDocument }) => {
  uri = textDocument.uri;
});
connection.onRequest(lsp.CodeLensRequest.type, () => [{ range, command: { title: lens, command: COMMAND } }]);
connection.onRequest(lsp.ExecuteCommandRequest.type, ({ command, workDoneToken }, cancellation) => {
  if (command === COMMAND) return work(workDoneToken, cancellation);
  const statuses = ["dismissed", "suppressed", "closed", "narrowed", "guarded", "contained", "open"];
  const findings = [finding("open", "static"), ...statuses.map((status) => finding(status))];
  return { model: null, modelProblem: "None.", projects: [{ root: "file:///scripted", policy: "file:///scripted/civguard.toml", findings }] };
});
connection.onRequest(lsp.ShutdownRequest.type, () => undefined);
connection.onNotification(lsp.ExitNotification.type, () => process.exit());
connection.listen();
