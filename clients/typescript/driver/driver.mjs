// Runs the commands of clients/tests/driver.py.

/* global AbortSignal */
import { Buffer } from "node:buffer";
import { once } from "node:events";
import { createServer } from "node:http";
import { performance } from "node:perf_hooks";
import { stdin, stdout } from "node:process";
import { createInterface } from "node:readline";

import { ChannelCredentials } from "@grpc/grpc-js";
import express from "express";
import { Client, leaseOf, NeverFitsError, rateLimit, RefusedError } from "penstock-client";

let client, decision;
const leases = [];

const balance = ({ rule, remaining }) => ({ rule, remaining: Number(remaining) });
const secondsSince = (start) => (performance.now() - start) / 1000;

function decided(result) {
  decision = result;
  const { allowed, unreachable, delayMs, retryAfterMs = -1000, response } = decision;
  const times = { delay: delayMs / 1000, retry_after: retryAfterMs / 1000 };
  const limits = Object.fromEntries(response.limits.map((l) => [l.rule, Number(l.remaining)]));
  return { allowed, unreachable, limits, ...times, ...balance(response) };
}

function end(lease, { amounts, status, throws }) {
  for (const [meter, amount] of Object.entries(amounts)) lease.record(meter, amount);
  if (status) lease.setStatus(status);
  if (throws) throw new EvalError("the call fails");
}

function app(request, response) {
  const { "x-tokens": tokens, "x-crash": crash, "x-status": status = 200 } = request.headers;
  request.resume().on("end", () => {
    if (tokens) leaseOf(request)?.record("tokens", Number(tokens));
    if (crash) return response.destroy();
    response.statusCode = Number(status);
    response.end("ok");
  });
}

function describe({ url, headers: { "x-plan": plan } }, call) {
  if (plan) return { ...call, attributes: { plan } };
  return url === "/exempt" ? null : call;
}

const commands = {
  connect({ target, policy, timeout, ca }) {
    const onUnreachable = policy.replace("fail", "throw");
    const credentials = ca ? ChannelCredentials.createSsl(Buffer.from(ca)) : undefined;
    client = new Client(target, { onUnreachable, timeoutMs: timeout * 1000, credentials });
  },
  check: async ({ call }) => decided(await client.check(call)),
  wait: async ({ call, cancel_after }) =>
    decided(await client.wait(call, { signal: AbortSignal.timeout(cancel_after * 1000) })),
  batch: async ({ calls }) => ({ verdicts: (await client.batch(calls)).map((d) => d.allowed) }),
  report: async ({ call, amount, meter }) => balance(await client.report(call, amount, meter)),
  refund: async ({ call, amount, meter }) => balance(await client.refund(call, amount, meter)),
  refund_last: async ({ call, amount }) => balance(await client.refund(call, amount, "", decision)),
  async reserve(command) {
    let reply;
    try {
      await using lease = await client.reserve(command.call);
      reply = decided(lease.decision);
      end(lease, command);
    } catch (error) {
      if (error instanceof RefusedError) return decided(error.decision);
      if (!(error instanceof EvalError)) throw error;
    }
    return reply;
  },
  record: (command) => end(leases.at(-1), command),
  hold: () => void leases.push(client.hold(decision)),
  release: () => leases.pop()[Symbol.asyncDispose](),
  async lost() {
    if (!leases.at(-1).lost.aborted) await once(leases.at(-1).lost, "abort");
  },
  async pool({ call, workers, each }) {
    const start = performance.now();
    const times = [];
    const work = async () => {
      for (let i = 0; i < each; i++) times.push((await client.wait(call)) && secondsSince(start));
    };
    await Promise.all(Array.from({ length: workers }, work));
    return { times };
  },
  async bench({ call, each }) {
    const start = performance.now();
    for (let i = 0; i < each; i++) await client.check(call);
    return { per_second: each / secondsSince(start) };
  },
  async serve({ domain, key_header: keyHeader, path, express_mount }) {
    const limit = rateLimit(client, { domain, keyHeader, describe });
    const server = createServer(
      express_mount
        ? express().use(express_mount, limit, app)
        : (request, response) => limit(request, response, () => app(request, response)),
    );
    await once(server.listen(path ? { path } : { host: "127.0.0.1", port: 0 }), "listening");
    return { port: server.address().port };
  },
};

for await (const line of createInterface(stdin)) {
  const command = JSON.parse(line.replaceAll("<bad>", "\\ud800").replace("all_limits", "allLimits"));
  let reply;
  try {
    reply = (await commands[command.op](command)) ?? {};
  } catch (error) {
    if (error instanceof NeverFitsError) reply = { error: 11 };
    else if (error.name === "TimeoutError") reply = { error: 1 };
    else if (typeof error.code === "number") reply = { error: error.code };
    else throw error;
  }
  stdout.write(`${JSON.stringify(reply)}\n`);
}
