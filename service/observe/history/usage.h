#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "service/base/digest.h"
#include "service/base/time.h"

namespace penstock {

// How far back usage history reaches: the current minute and the sixty before it.
inline constexpr int kHistoryMinutes = 61;

enum class CallerKind : uint8_t {
  // The id is the key's digest.
  kKey,
  // A call with no key. The id holds its IPv6 or IPv4-mapped address, and is zero without one.
  kAddress,
  // A descriptor of a descriptor file. The id is its bucket.
  kDescriptor,
};

// "key", "address" or "descriptor".
std::string_view NameOf(CallerKind kind);

// A caller's limit: for a key, the rule that counts all its calls.
struct CallerLimit {
  int64_t count = 0;
  Micros period{};

  friend bool operator==(const CallerLimit&, const CallerLimit&) = default;
};

struct MinuteUsage {
  // On the wall clock.
  std::chrono::minutes start{};
  int64_t allowed = 0;
  int64_t refused = 0;
  // Absent if the caller made no call, or nothing limited it.
  std::optional<CallerLimit> limit;
  // False if some caller was forgotten for lack of memory. The counts are then lower bounds.
  bool exact = true;
};

// One caller's calls over a span of minutes. It holds no raw key.
struct CallerUsage {
  std::string domain;
  CallerKind kind = CallerKind::kKey;
  Digest id;
  // The fingerprint of a key or a descriptor, or the address. Empty for calls with neither.
  std::string name;
  // A key's label, or a descriptor's rule. May be empty.
  std::string label;
  // Keys only: as the policy has it, whatever an override says. May be empty.
  std::string plan;
  // The latest.
  std::optional<CallerLimit> limit;
  int64_t allowed = 0;
  int64_t refused = 0;
};

struct TopQuery {
  enum class Order : uint8_t { kCalls, kRefused };

  // Empty for all.
  std::string domain;
  // Counting the current one. At most kHistoryMinutes.
  int minutes = kHistoryMinutes;
  size_t count = 20;
  // kRefused leaves out callers that were never refused.
  Order order = Order::kCalls;
};

// The start of the digest in hex: how a key appears to operators.
std::string Fingerprint(const Digest& digest);

// A fingerprint that somebody typed, ready to be compared with many digests.
class TypedFingerprint {
 public:
  explicit TypedFingerprint(std::string_view text);

  // Always false if the text was no fingerprint.
  bool Names(const Digest& digest) const;

 private:
  std::optional<uint64_t> bits_;
};

}  // namespace penstock
