import type { Duration } from "@bufbuild/protobuf/wkt";

import { type ShouldRateLimitResponse, Verdict } from "./gen/penstock/v1/rate_limiter_pb.js";

/** Who calls what. The fields are those of ShouldRateLimitRequest. */
export interface Call {
  domain?: string;
  key?: string;
  ip?: string;
  endpoint?: string;
  cost?: number | bigint;
  attributes?: Record<string, string>;
  peek?: boolean;
  reserve?: Record<string, number | bigint>;
  allLimits?: boolean;
}

/** The sidecar's answer or, if `unreachable`, the one that `onUnreachable` stands in. */
export class Decision {
  constructor(
    readonly response: ShouldRateLimitResponse,
    readonly unreachable = false,
  ) {}

  get allowed(): boolean {
    return this.response.verdict === Verdict.ALLOW;
  }

  /** How long an allowed call must wait for its turn in a leaky bucket. */
  get delayMs(): number {
    return toMs(this.response.delay);
  }

  /** How long until a refused call would pass. Undefined if it is allowed or can never fit. */
  get retryAfterMs(): number | undefined {
    return this.response.retryAfter && toMs(this.response.retryAfter);
  }
}

/** No wait would let the call through: it costs more than a limit can hold. */
export class NeverFitsError extends Error {
  override name = "NeverFitsError";

  constructor(readonly decision: Decision) {
    super(`the call can never fit the rule "${decision.response.rule}"`);
  }
}

/** `reserve` was refused. The decision has the wait, and the headers and body for a 429. */
export class RefusedError extends Error {
  override name = "RefusedError";

  constructor(readonly decision: Decision) {
    super(decision.response.message);
  }
}

/** Keeps fractions of a millisecond, which `durationMs` rounds away. */
export function toMs(duration: Duration | undefined): number {
  return duration ? Number(duration.seconds) * 1e3 + duration.nanos / 1e6 : 0;
}
