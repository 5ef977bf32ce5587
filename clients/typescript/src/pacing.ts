// When `wait` asks. docs/clients.md explains the figures.

import { setTimeout } from "node:timers/promises";

import { type Call, type Decision, toMs } from "./decision.js";

const STRETCH = 1.005;
const CATCH_UP = 0.0025;
const MIN_SWEEP = 64;
// Node runs a longer timer at once.
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Never ends early, as a timer can. Rejects with the signal's reason. */
export async function sleep(ms: number, signal?: AbortSignal, ref = true): Promise<void> {
  const end = performance.now() + ms;
  try {
    for (; ms > 0; ms = end - performance.now()) {
      await setTimeout(Math.min(Math.ceil(ms), LONGEST_TIMER_MS), undefined, { signal, ref });
    }
  } finally {
    signal?.throwIfAborted();
  }
}

/** The schedule of one caller under one rule. Each waiter is a function that wakes it. */
interface Lane {
  dueMs: number;
  queue: Set<() => void>;
}

/** Spaces the calls of each caller, first come first served. */
export class Pacer {
  readonly #lanes = new Map<string, Lane>();
  #sweepAt = MIN_SWEEP;

  /** Waits until the call is due, and returns the interval that it has used up. */
  async takeTurn(call: Call, { response }: Decision, signal?: AbortSignal): Promise<number> {
    signal?.throwIfAborted();
    const periodMs = toMs(response.period);
    const intervalMs = (STRETCH * periodMs * Number(call.cost ?? 1)) / Number(response.limit || 1);
    const attributes = Object.entries(call.attributes ?? {}).sort();
    const caller = [call.domain ?? "", call.key ?? "", call.ip ?? "", attributes];
    const lane = this.#lane(JSON.stringify([response.rule, caller]));

    let wake!: () => void;
    const woken = new Promise<void>((resolve) => (wake = () => resolve()));
    signal?.addEventListener("abort", wake);
    try {
      if (lane.queue.add(wake).size > 1) await woken;
      await sleep(lane.dueMs - performance.now(), signal);
      const now = performance.now();
      if (now - lane.dueMs > CATCH_UP * periodMs) lane.dueMs = now;
      lane.dueMs += intervalMs;
      return intervalMs;
    } finally {
      signal?.removeEventListener("abort", wake);
      lane.queue.delete(wake);
      const [first] = lane.queue;
      first?.();
    }
  }

  #lane(name: string): Lane {
    if (this.#lanes.size >= this.#sweepAt) {
      const now = performance.now();
      for (const [other, lane] of this.#lanes) {
        if (lane.queue.size === 0 && lane.dueMs < now) this.#lanes.delete(other);
      }
      this.#sweepAt = 2 * this.#lanes.size + MIN_SWEEP;
    }
    const lane = this.#lanes.get(name) ?? { dueMs: -Infinity, queue: new Set() };
    this.#lanes.set(name, lane);
    return lane;
  }
}
