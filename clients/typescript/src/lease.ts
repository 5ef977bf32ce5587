import type { Connection } from "./connection.js";
import { type Call, type Decision, toMs } from "./decision.js";
import { RateLimiter } from "./gen/penstock/v1/rate_limiter_pb.js";
import { sleep } from "./pacing.js";

const RENEWALS_PER_TERM = 3;

/** Renews a decision's slots and reservations until its release, or the end of `await using`. */
export class Lease implements AsyncDisposable {
  readonly #connection: Connection;
  readonly #call: Call | undefined;
  readonly #leaseId: string;
  readonly #lost = new AbortController();
  readonly #done = new AbortController();
  readonly #amounts = new Map<string, bigint>();
  #status = 0;

  constructor(
    connection: Connection,
    readonly decision: Decision,
    call?: Call,
  ) {
    const { response } = decision;
    this.#connection = connection;
    this.#call = call;
    this.#leaseId = response.leaseId;
    if (this.#leaseId) void this.#renew(toMs(response.leaseTtl));
  }

  /** Aborts if a renewal finds that the lease has expired. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** Says what the call has used of a meter in all. Without this, the estimate stands. */
  record(meter: string, amount: number | bigint): void {
    if (amount < 0) throw new RangeError("an amount cannot be negative");
    this.#amounts.set(meter, BigInt(amount));
  }

  /** Says which HTTP status the call ended with. Without this, the call is counted. */
  setStatus(status: number): void {
    this.#status = status;
  }

  /**
   * Frees the slots, and settles the amounts and the status. Never rejects: a lease that cannot be
   * settled expires.
   */
  async release(): Promise<void> {
    this.stopRenewing();
    const rpcs: Promise<unknown>[] = [];
    for (const [meter, amount] of this.#amounts) {
      if (!this.#call || Object.hasOwn(this.decision.response.reserved, meter)) continue;
      // A report cannot be repeated safely.
      this.#amounts.delete(meter);
      const report = { ...this.#call, meter, amount };
      rpcs.push(this.#connection.invoke(RateLimiter.method.report, report));
    }
    if (this.#leaseId) {
      const amounts = Object.fromEntries(this.#amounts);
      const settlement = { leaseId: this.#leaseId, amounts, status: this.#status };
      rpcs.push(this.#connection.invoke(RateLimiter.method.settle, settlement));
    }
    await Promise.allSettled(rpcs);
  }

  /** Leaves the lease to another `hold`, or to expire. */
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
