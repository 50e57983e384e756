// An OpenAI-compatible endpoint on loopback. It answers only when the test says so.

import { once } from "node:events";
import * as http from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { until } from "./workbench.ts";

export interface Call {
  authorization: string | undefined;
  body: { model: string; messages: { content: string }[] };
  response: http.ServerResponse;
}

export class Endpoint {
  readonly calls: Call[] = [];
  connections = 0;
  private taken = 0;
  private readonly server = http.createServer((request, response) => {
    void json(request).then((body) => {
      this.calls.push({ authorization: request.headers.authorization, body: body as Call["body"], response });
    });
  });

  /** Gives the base URL. */
  async listen(): Promise<string> {
    this.server.on("connection", () => this.connections++);
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${(this.server.address() as AddressInfo).port}/v1`;
  }

  async nextCall(): Promise<Call> {
    await until("the model is asked", () => this.calls.length > this.taken);
    return this.calls[this.taken++]!;
  }

  close(): void {
    this.server.close().closeAllConnections();
  }
}

export function reply({ response }: Call, content: string): void {
  const choices = [{ message: { role: "assistant", content }, finish_reason: "stop" }];
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify({ choices, usage: { prompt_tokens: 1500, completion_tokens: 100 } }));
}
