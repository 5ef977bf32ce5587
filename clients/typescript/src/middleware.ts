import type { IncomingMessage, ServerResponse } from "node:http";
import { isIP } from "node:net";

import type { Client } from "./client.js";
import type { Call, Decision } from "./decision.js";
import type { Lease } from "./lease.js";
import { sleep } from "./pacing.js";

export interface MiddlewareOptions<Request> {
  /** Optional where the sidecar has only one. */
  domain?: string;
  /** The header that carries the key. The default is Authorization, less any "Bearer". */
  keyHeader?: string;
  /** Returns the call to check in place of `call`, or null to exempt the request. */
  describe?: (request: Request, call: Call) => Call | null;
  /** Answers a request whose check failed. The default logs the error and answers 500. */
  onError?: (error: unknown, request: Request, response: ServerResponse) => void;
}

/** What Express adds to a request. */
interface Routed extends IncomingMessage {
  baseUrl?: string;
  app?: { enabled?(setting: string): boolean };
}

const leases = new WeakMap<IncomingMessage, Lease>();

/** The request's lease, for its handler to record amounts on. An exempt request has none. */
export function leaseOf(request: IncomingMessage): Lease | undefined {
  return leases.get(request);
}

/**
 * Middleware for node:http, Express and Connect. It calls `next` only for an allowed request, and
 * holds its lease until the response has closed and any promise from `next` has settled. It
 * then settles the lease with the response's status.
 */
export function rateLimit<Request extends IncomingMessage>(
  client: Client,
  options: MiddlewareOptions<Request> = {},
): (request: Request, response: ServerResponse, next: () => unknown) => Promise<void> {
  const { domain, describe = (_, call) => call, onError = answer500 } = options;
  const keyHeader = (options.keyHeader ?? "authorization").toLowerCase();

  return async (request, response, next) => {
    // A socket that is already closed has no address to count, and nobody to answer.
    if (request.socket.destroyed) return;
    let open = true;
    const closed = new Promise((resolve) => response.once("close", () => resolve((open = false))));

    let call: Call | null, decision: Decision | null;
    try {
      const caller = { domain, key: key(request, keyHeader), ip: address(request) };
      call = describe(request, { ...caller, endpoint: endpoint(request) });
      decision = call === null ? null : await client.check(call);
    } catch (error) {
      return onError(error, request, response);
    }
    if (!call || !decision) return void (await next());

    const lease = client.hold(decision, call);
    leases.set(request, lease);
    try {
      // Other middleware, such as a timeout, may have answered meanwhile.
      if (response.headersSent) return;
      response.setHeaders(new Map(Object.entries(decision.response.headers)));
      if (!decision.allowed) return refuse(response, decision);
      await sleep(decision.delayMs);
      if (open) await next();
    } finally {
      void closed.then(() => {
        // Until it is sent, statusCode is 200 whatever becomes of the request.
        if (response.headersSent) lease.setStatus(response.statusCode);
        return lease.release();
      });
    }
  };
}

function refuse(response: ServerResponse, decision: Decision): void {
  response.statusCode = decision.unreachable ? 503 : 429;
  response.setHeader("Content-Type", "application/json").end(decision.response.body);
}

function answer500(error: unknown, _request: IncomingMessage, response: ServerResponse): void {
  console.error("rate-limit check failed:", error);
  response.statusCode = 500;
  response.end();
}

function key(request: IncomingMessage, header: string): string {
  // Node reads headers as Latin-1.
  const value = Buffer.from(String(request.headers[header] ?? ""), "latin1").toString();
  return header === "authorization" ? value.replace(/^bearer[ \t]+/i, "") : value;
}

/** The peer's IP address, or nothing if it has none, as on a Unix socket. */
function address(request: IncomingMessage): string {
  const host = request.socket.remoteAddress?.replace(/%.*/, "") ?? "";
  return isIP(host) ? host : "";
}

function endpoint({ method, url = "", baseUrl = "", app }: Routed): string {
  // A target may be an absolute URL, or "*".
  const target = url.replace(/^[a-z][a-z\d+.-]*:\/\/[^/?#]*/i, "").replace(/^\/?/, "/");
  const { pathname, search } = new URL(`http://host${baseUrl}${target}`);
  // Express routes /V1/Links to the handler of /v1/links, unless it is told not to.
  const foldsCase = app?.enabled?.("case sensitive routing") === false;
  return `${method} ${foldsCase ? pathname.toLowerCase() : pathname}${search}`;
}
