export { Client, type ClientOptions } from "./client.js";
export { type Call, Decision, NeverFitsError, RefusedError } from "./decision.js";
export * as v1 from "./gen/penstock/v1/rate_limiter_pb.js";
export type { Lease } from "./lease.js";
export { leaseOf, type MiddlewareOptions, rateLimit } from "./middleware.js";
