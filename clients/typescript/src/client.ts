import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { type ChannelCredentials, credentials } from "@grpc/grpc-js";

import { Connection, isUnreachable } from "./connection.js";
import { type Call, Decision, NeverFitsError, RefusedError } from "./decision.js";
import {
  RateLimiter,
  type RefundResponse,
  type ReportResponse,
  type ShouldRateLimitRequestSchema,
  ShouldRateLimitResponseSchema,
  Verdict,
} from "./gen/penstock/v1/rate_limiter_pb.js";
import { Lease } from "./lease.js";
import { Pacer, sleep } from "./pacing.js";

const FIRST_BACKOFF_MS = 50;
const LAST_BACKOFF_MS = 5000;
const POLICIES = ["allow", "refuse", "throw"] as const;

export interface ClientOptions {
  /** What `check` does when the sidecar is down or misses its deadline. */
  onUnreachable: (typeof POLICIES)[number];
  /** The deadline of each RPC. The default is 1000. */
  timeoutMs?: number;
  /** For TLS. */
  credentials?: ChannelCredentials;
}

/** One connection to a sidecar at "host:port" or "unix:PATH". RPCs fail with a ServiceError. */
export class Client implements Disposable {
  readonly #onUnreachable: ClientOptions["onUnreachable"];
  readonly #connection: Connection;
  readonly #pacer = new Pacer();

  constructor(target: string, options: ClientOptions) {
    if (!POLICIES.includes(options?.onUnreachable)) {
      throw new TypeError(`onUnreachable must be one of ${POLICIES.join(", ")}`);
    }
    this.#onUnreachable = options.onUnreachable;
    const security = options.credentials ?? credentials.createInsecure();
    this.#connection = new Connection(target, security, options.timeoutMs ?? 1000);
  }

  /** Asks once. The caller observes the decision's `delayMs` and holds its lease. */
  async check(call: Call): Promise<Decision> {
    try {
      return await this.#ask(call);
    } catch (error) {
      if (this.#onUnreachable === "throw" || !isUnreachable(error)) throw error;
      return standIn(this.#onUnreachable === "allow");
    }
  }

  /**
   * Resolves when the call may go ahead, pacing its caller at the sustained rate. Outlasts an
   * unreachable sidecar. Rejects with NeverFitsError or the signal's reason.
   */
  async wait(call: Call, { signal }: { signal?: AbortSignal } = {}): Promise<Decision> {
    // A pool shares one signal, on which Node would warn of more than ten listeners.
    signal &&= AbortSignal.any([signal]);
    let decision: Decision | undefined;
    for (let backoffMs = FIRST_BACKOFF_MS; !decision?.allowed; ) {
      try {
        decision = await this.#tryTurn(call, signal);
        backoffMs = FIRST_BACKOFF_MS;
      } catch (error) {
        if (!isUnreachable(error)) throw error;
        await sleep(backoffMs * (1 + Math.random() / 2), signal);
        backoffMs = Math.min(2 * backoffMs, LAST_BACKOFF_MS);
      }
    }
    (await this.#holdThroughDelay(decision, call, signal)).stopRenewing();
    return decision;
  }

  /**
   * Checks, waits out any delay, and gives the lease, for `await using`. Rejects with RefusedError
   * or the signal's reason.
   */
  async reserve(call: Call, { signal }: { signal?: AbortSignal } = {}): Promise<Lease> {
    signal?.throwIfAborted();
    const decision = await this.check(call);
    if (!decision.allowed) throw new RefusedError(decision);
    return this.#holdThroughDelay(decision, call, signal);
  }

  /**
   * Starts renewing the decision's lease, if it has one. Given the call, the lease also reports
   * what is recorded for meters that reserved nothing.
   */
  hold(decision: Decision, call?: Call): Lease {
    return new Lease(this.#connection, decision, call);
  }

  /** Decides up to 1,000 independent calls in one round trip. */
  async batch(calls: Call[]): Promise<Decision[]> {
    const request = { requests: calls.map(toRequest) };
    const reply = await this.#connection.invoke(RateLimiter.method.shouldRateLimitBatch, request);
    return reply.responses.map((response) => new Decision(response));
  }

  /** Records what a finished call cost on a meter. */
  async report(call: Call, amount: number | bigint, meter: string): Promise<ReportResponse> {
    const request = { ...call, amount: BigInt(amount), meter };
    return this.#connection.invoke(RateLimiter.method.report, request);
  }

  /**
   * Gives units of `charge` back to a meter or, by default, to the ordinary limits. Gives nothing
   * back to a window that has ended, or for a call that was not charged. Without `charge` it gives
   * back the newest use, whichever call made it.
   */
  async refund(
    call: Call,
    amount: number | bigint,
    meter = "",
    charge?: Decision | ReportResponse,
  ): Promise<RefundResponse> {
    const answer = charge instanceof Decision ? charge.response : charge;
    const chargedAt = answer && (answer.chargedAt ?? {});
    const request = { ...call, amount: BigInt(amount), meter, ...(chargedAt && { chargedAt }) };
    return this.#connection.invoke(RateLimiter.method.refund, request);
  }

  close(): void {
    this.#connection.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  async #holdThroughDelay(decision: Decision, call: Call, signal?: AbortSignal): Promise<Lease> {
    const lease = this.hold(decision, call);
    try {
      await sleep(decision.delayMs, signal);
    } catch (error) {
      await lease.release();
      throw error;
    }
    return lease;
  }

  async #ask(call: Call): Promise<Decision> {
    const method = RateLimiter.method.shouldRateLimit;
    return new Decision(await this.#connection.invoke(method, toRequest(call)));
  }

  /** Asks when the caller's turn comes. Returns a refusal only after waiting it out. */
  async #tryTurn(call: Call, signal?: AbortSignal): Promise<Decision> {
    const preview = await this.#ask({ ...call, peek: true });
    requireFit(preview);
    const intervalMs = await this.#pacer.takeTurn(call, preview, signal);
    for (;;) {
      const decision = await this.#ask(call);
      if (decision.allowed) return decision;
      const retryAfterMs = requireFit(decision);
      await sleep(retryAfterMs + Math.random() * Math.min(retryAfterMs / 10, 1000), signal);
      if (retryAfterMs >= intervalMs) return decision;
    }
  }
}

function toRequest(call: Call): MessageInitShape<typeof ShouldRateLimitRequestSchema> {
  const estimates = Object.entries(call.reserve ?? {});
  const reserve = Object.fromEntries(estimates.map(([meter, units]) => [meter, BigInt(units)]));
  return { ...call, cost: call.cost == null ? undefined : BigInt(call.cost), reserve };
}

/** Returns the wait that a decision asks for, or throws NeverFitsError. */
function requireFit(decision: Decision): number {
  if (!decision.allowed && decision.retryAfterMs === undefined) throw new NeverFitsError(decision);
  return decision.retryAfterMs ?? 0;
}

function standIn(allow: boolean): Decision {
  const why = { error: "rate_limiter_unreachable", message: "The rate limiter cannot be reached" };
  const refusal = {
    ...why,
    verdict: Verdict.REFUSE,
    retryAfter: { seconds: 1n },
    headers: { "Retry-After": "1" },
    body: JSON.stringify({ ...why, retry_after_seconds: 1 }),
  };
  const response = allow ? { verdict: Verdict.ALLOW } : refusal;
  return new Decision(create(ShouldRateLimitResponseSchema, response), true);
}
