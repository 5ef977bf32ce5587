#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "service/base/time.h"
#include "service/rules/match/rule_set.h"
#include "service/rules/overrides.h"
#include "service/store/store.h"

namespace penstock {

// The rules and overrides that were in force together.
struct Config {
  // Null if it has none.
  const KeyOverrides* OverridesOf(const Domain& domain) const {
    if (overrides == nullptr) return nullptr;
    const auto found = overrides->find(domain.name);
    return found == overrides->end() ? nullptr : &found->second;
  }

  std::shared_ptr<const RuleSet> rules;
  // May be null.
  std::shared_ptr<const Overrides> overrides;
};

// Why a caller came.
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

// One call on its way through the limiter, and then its verdict. Reusing one
// keeps its memory, so that a decision allocates nothing.
struct Decision {
  // Keeps alive what the fields below point to.
  std::shared_ptr<const Config> config;
  Purpose purpose = Purpose::kCall;
  // Whether it touches only the sandbox's buckets.
  bool sandbox = false;
  // Whether the call goes ahead whatever the store says of it.
  bool shadow_mode = false;
  // Null for a lease, which names no domain.
  const Domain* domain = nullptr;

  // Policies only. `match.skipped` also has the concurrency rules that did not
  // apply because the call could not hold a slot.
  PolicyMatch match;

  // Descriptor files only: one for each descriptor of the request.
  struct Descriptor {
    // Null if it matched nothing or was replaced.
    const DescriptorRule* rule = nullptr;
    // The index of its charge, unless nothing limits it.
    std::optional<size_t> charge;
    // Where its first two levels start and end in `metric_levels`.
    std::array<size_t, 3> level_bounds{};
  };
  std::vector<Descriptor> descriptors;
  // The entries that the file asks to have in metrics. No other request value is kept.
  std::string metric_levels;

  // When it began, if the observer asked.
  std::optional<std::chrono::steady_clock::time_point> timed_from;

  Transaction transaction;
  // The rule of each charge.
  std::vector<const Rule*> rules;

  // The limiter's, while the store works.
  Store::Done done;

  // The verdict. These index the charges.
  // The one that headers describe.
  std::optional<size_t> reported;
  // The first that refused the call.
  std::optional<size_t> refusing;
  // The first that would have refused the call, but for shadow mode or its shadow rule.
  std::optional<size_t> shadow_refusing;
  // On a refusal, the shortest wait after which the call would pass, or kNever.
  Micros retry_after{};
  // If admitted, how long the call must wait for its turn.
  Micros delay{};

  // Level 0 or 1 as "key_value" if metrics name it by the request's value, and otherwise empty.
  std::string_view MetricLevel(const Descriptor& descriptor, size_t level) const {
    const size_t begin = descriptor.level_bounds[level];
    return {metric_levels.data() + begin, descriptor.level_bounds[level + 1] - begin};
  }

  bool admitted() const { return transaction.admitted || shadow_mode; }
  // Whether there is a charge that a refund could undo.
  bool charged() const {
    return transaction.admitted && (purpose == Purpose::kCall || purpose == Purpose::kReport);
  }
  const Charge& charge(size_t index) const { return transaction.charges[index]; }
  const Outcome& outcome(size_t index) const { return transaction.outcomes[index]; }
};

}  // namespace penstock
