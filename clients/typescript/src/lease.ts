import type { Connection } from "./connection.js";
import { type Decision, toMs } from "./decision.js";
import { RateLimiter } from "./gen/penstock/v1/rate_limiter_pb.js";
import { sleep } from "./pacing.js";

const RENEWALS_PER_TERM = 3;

/** Renews a decision's concurrency slots until it is released or its `await using` scope ends. */
export class Lease implements AsyncDisposable {
  readonly #connection: Connection;
  readonly #leaseId: string;
  readonly #lost = new AbortController();
  readonly #done = new AbortController();

  constructor(connection: Connection, { response }: Decision) {
    this.#connection = connection;
    this.#leaseId = response.leaseId;
    if (this.#leaseId) void this.#renew(toMs(response.leaseTtl));
  }

  /** Aborts if a renewal finds that the slots have expired. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** Frees the slots. Never rejects: a slot that cannot be released expires. */
  async release(): Promise<void> {
    if (!this.#leaseId) return;
    this.stopRenewing();
    await this.#connection
      .invoke(RateLimiter.method.release, { leaseId: this.#leaseId })
      .catch(() => {});
  }

  /** Leaves the slots to another `hold`, or to expire. */
  stopRenewing(): void {
    if (this.#leaseId) this.#done.abort();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  async #renew(termMs: number): Promise<void> {
    const done = this.#done.signal;
    while (!done.aborted && !this.lost.aborted) {
      try {
        await sleep(termMs / RENEWALS_PER_TERM, done, false);
        const request = { leaseId: this.#leaseId };
        const reply = await this.#connection.invoke(RateLimiter.method.renew, request);
        termMs = toMs(reply.leaseTtl);
        if (!reply.renewed && !done.aborted) this.#lost.abort();
      } catch {
        // Released meanwhile, or the next renewal may get through.
      }
    }
  }
}
