// The language client: starts and restarts the server, and keeps its list of findings current.

import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import * as lsp from "vscode-languageclient/node";
import { chosenLaunch, type Launch } from "./launch.ts";
import { ask, tell } from "./messages.ts";
import { FINDINGS, type Listing } from "./protocol.ts";
import { openPage } from "./results.ts";

export type Execute = (client: lsp.LanguageClient, command: string, args: unknown[]) => Promise<unknown>;

const REFRESH_DELAY_MS = 150;

const ownCapabilities: lsp.StaticFeature = {
  fillClientCapabilities(capabilities) {
    // The server then writes new files itself. An edit would leave one empty on disk, and make undo ask a question.
    delete capabilities.workspace?.workspaceEdit?.resourceOperations;
    capabilities.experimental = { civguardModelSettings: true };
  },
  initialize() {},
  getState: () => ({ kind: "static" }),
  clear() {},
};

export class Server {
  readonly log = vscode.window.createOutputChannel("civguard", { log: true });
  state: "starting" | "running" | "failing" | "stopped" = "starting";
  listing: Listing | undefined;
  client: lsp.LanguageClient | undefined;

  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;

  private readonly context: vscode.ExtensionContext;
  private readonly execute: Execute;
  private launched: Launch | undefined;
  private restarts = Promise.resolve();
  private timer: NodeJS.Timeout | undefined;

  constructor(context: vscode.ExtensionContext, execute: Execute) {
    this.context = context;
    this.execute = execute;
  }

  restart(): Promise<void> {
    this.launched = undefined;
    return this.reconfigure();
  }

  /** The server takes the model and its key from its environment, so it is started again when they change. */
  reconfigure(): Promise<void> {
    // Restarts wait for each other, since two clients cannot both register the server's commands.
    this.restarts = this.restarts.then(async () => {
      try {
        const wanted = await chosenLaunch(this.context);
        if (isDeepStrictEqual(wanted, this.launched)) return this.refreshSoon();
        await this.stop();
        this.publish("starting");
        await this.start(wanted);
      } catch (error) {
        await this.stop();
        const message = `civguard cannot start: ${(error as Error).message}`;
        this.log.error(message);
        tell(lsp.MessageType.Error, message);
        this.publish("stopped");
      }
    });
    return this.restarts;
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = this.launched = undefined;
    clearTimeout(this.timer);
    await client?.dispose().catch((error: Error) => this.log.warn(error.message));
  }

  private async start(launch: Launch): Promise<void> {
    this.launched = launch;
    const options = { env: { ...process.env, ...launch.variables }, cwd: this.context.extensionPath };
    const executable = { command: launch.command, args: ["lsp"], options };
    const client: lsp.LanguageClient = new lsp.LanguageClient("civguard", "civguard", executable, {
      // VS Code calls a .h file cpp, and knows no language for TOML.
      documentSelector: [
        { scheme: "file", language: "c" },
        { scheme: "file", language: "cpp" },
        { scheme: "file", pattern: launch.policyPattern },
      ],
      initializationOptions: () => {
        const settings = vscode.workspace.getConfiguration("civguard");
        return { policy: settings.get<unknown>("policy"), findings: settings.get<unknown>("findings") };
      },
      synchronize: { configurationSection: ["civguard.policy", "civguard.findings"] },
      outputChannel: this.log,
      revealOutputChannelOn: lsp.RevealOutputChannelOn.Never,
      middleware: {
        handleDiagnostics: (uri, diagnostics, next) => {
          next(uri, diagnostics);
          this.refreshSoon();
        },
        executeCommand: (command, args) => this.execute(client, command, args).finally(() => this.refreshSoon()),
        window: {
          showDocument: (params, token, next) =>
            params.takeFocus === false ? openPage(params.uri).then(() => ({ success: true })) : next(params, token),
        },
      },
    });
    client.registerFeature(ownCapabilities);
    client.onNotification(lsp.ShowMessageNotification.type, ({ type, message }) => tell(type, message));
    client.onRequest(lsp.ShowMessageRequest.type, ask);
    client.onDidChangeState(({ newState }) => {
      if (client !== this.client) return;
      if (newState === lsp.State.Running) this.refreshSoon();
      else this.publish(newState === lsp.State.Starting ? "starting" : "stopped");
    });
    this.client = client;
    await client.start();
  }

  refreshSoon(): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => void this.refresh(), REFRESH_DELAY_MS);
  }

  private async refresh(): Promise<void> {
    const { client, timer } = this;
    if (!client?.isRunning()) return;
    try {
      const listing = (await client.sendRequest(lsp.ExecuteCommandRequest.type, { command: FINDINGS })) as Listing;
      if (client === this.client && timer === this.timer) this.publish("running", listing);
    } catch (error) {
      if (client !== this.client || !client.isRunning()) return;
      if (error instanceof lsp.ResponseError && error.code === lsp.LSPErrorCodes.ContentModified) {
        return this.refreshSoon();
      }
      this.log.error(`Cannot list the findings: ${(error as Error).message}`);
      this.publish("failing");
    }
  }

  private publish(state: Server["state"], listing?: Listing): void {
    this.state = state;
    this.listing = listing;
    this.changed.fire();
  }
}
