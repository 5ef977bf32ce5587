#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "service/algorithms/limit.h"
#include "service/base/time.h"
#include "service/rules/call.h"

// A request is the first stage of a call: what was asked, in no protocol's terms. It points into
// the message that it came from, and is needed only until it has been matched.
namespace penstock {

// Why a request was made.
enum class Purpose : uint8_t {
  kCall,
  kPeek,
  kReport,
  kRefund,
  kRelease,
  kRenew,
  // An operator's look at, or reset of, every bucket that a call names.
  kInspect,
  kReset,
};

// Whether a request asks if a call may go ahead.
constexpr bool IsQuestion(Purpose purpose) {
  return purpose == Purpose::kCall || purpose == Purpose::kPeek;
}

struct MeterAmount {
  std::string_view meter;
  uint64_t units = 0;
};

// How a call ended, as far as that is known.
struct Ending {
  // Of two for one meter, the first counts.
  std::span<const MeterAmount> amounts;
  // Any number that is no HTTP status means none.
  int64_t status = 0;
};

// A request that says who calls what.
struct PolicyRequest {
  Call call;
  // Any but kRenew.
  Purpose purpose = Purpose::kCall;
  // The cost of a call, or the amount of a report or a refund. A call that costs 0 is a peek.
  uint64_t cost = 1;
  // Whether the request brought no cost, so that the policy's `costs` set it.
  bool priced = false;
  // The name of the grant to make or release. A call without one skips the rules that need a
  // grant, because nothing could settle it.
  std::optional<int64_t> grant_name;
  // The call's own estimates. A release by name needs those for rules that have no `reserve`.
  std::span<const MeterAmount> estimates;
  // For a release, and for a report that comes with one. It must outlive the match.
  const Ending* ending = nullptr;
  // For a report, and for a refund to a meter.
  std::string_view meter;
  // For a refund: when the charge that it undoes was made. Zero means the newest.
  Micros charged_at{};
  // The longest that the caller can wait for its turn in a leaky bucket.
  Micros max_delay = kNever;
  // Whether to use buckets that are apart from the live ones and local to this instance.
  bool sandbox = false;
};

// One descriptor of a request in Envoy's form.
struct DescriptorRequest {
  std::span<const Attribute> entries;
  uint64_t cost = 1;
  // False if `cost` is only the default of the whole request.
  bool has_own_cost = false;
  // Whether neither the descriptor nor the request has a cost.
  bool priced = false;
  bool refund = false;
  // The descriptor's own fixed-window limit, in place of any rule's. Its period is zero if its
  // unit is unknown.
  std::optional<Limit> limit;
};

// A refund's `charged_at` is before this Unix time, in the year 2242, so that Lua holds its
// microseconds exactly.
inline constexpr int64_t kMaxChargedAtSeconds = int64_t{1} << 33;

}  // namespace penstock
