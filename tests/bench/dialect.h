#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace penstock::bench {

// The ways in which the same call can be put to a server.
enum class Api : uint8_t {
  kPolicy,       // Envoy's service, with one descriptor that holds the key and the address.
  kDescriptors,  // Envoy's service, with one descriptor for each limit.
  kNative,       // penstock.v1.RateLimiter/ShouldRateLimit.
  kBatch,        // penstock.v1.RateLimiter/ShouldRateLimitBatch.
  kGubernator,   // Gubernator's GetRateLimits, whose requests carry their limits.
  kAuth,         // GET /auth/{domain}, which cannot state a cost.
  kJson,         // POST /json.
  kSettled,      // As kPolicy, with a lease that an end-of-stream call then settles.
};

struct Dialect {
  Api api = Api::kPolicy;
  std::string domain;
  // Limits of one call. Even ones count the key and odd ones the address.
  int limits = 2;
  // Units a day of the first limit. The others hold twice that, so the first alone decides.
  uint64_t limit = 0;
  // If not zero, each caller asks for one of this many paths. Envoy's service only.
  uint32_t endpoints = 0;
};

// The gRPC method of `api`, or empty if it is spoken over HTTP/1.1.
std::string_view MethodPath(Api api);

// One call, serialised once. Callers differ only in fixed-width digits, which are overwritten.
class CallTemplate {
 public:
  // Every caller's number is below this, and gives it a key and an address of its own.
  static constexpr uint32_t kCallers = 150 * 150 * 150 * 150;

  // The cost that stands for the end-of-stream call of Api::kSettled.
  static constexpr uint32_t kSettlement = 0;

  CallTemplate(const Dialect& dialect, uint32_t cost);

  // Appends a message, or a whole HTTP/1.1 request. Appending again makes a batch.
  void Append(uint32_t caller, std::string& out) const;

 private:
  std::string bytes_;
  uint32_t endpoints_;
  std::vector<size_t> key_offsets_;
  std::vector<size_t> address_offsets_;
  std::vector<size_t> endpoint_offsets_;
};

enum class Verdict : uint8_t { kFailed, kAdmitted, kRefused };

// Appends one verdict for each call that a gRPC reply answers.
void ReadVerdicts(Api api, std::string_view message, std::vector<Verdict>& out);

}  // namespace penstock::bench
