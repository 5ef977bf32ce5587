#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "service/limiter/decision.h"
#include "service/limiter/observer.h"
#include "service/observe/metrics/open_leases.h"

namespace penstock {

// As envoyproxy/ratelimit counts: by each descriptor's addend, not by the call.
struct HitTally {
  int64_t total = 0;
  int64_t within_limit = 0;
  int64_t near_limit = 0;
  int64_t over_limit = 0;
  int64_t shadow_mode = 0;
  int64_t negative = 0;

  HitTally& operator+=(const HitTally& other);
};

// A call that a rule had room for, but another refused, is in none of these.
struct RuleCounters {
  int64_t allowed = 0;
  // Calls that it had no room for.
  int64_t refused = 0;
  int64_t shadow_refused = 0;
  // Allowed, with under a fifth of the limit left.
  int64_t near_limit = 0;
  int64_t skipped = 0;
  // Releases that came after their lease had ended.
  int64_t late_releases = 0;
  // Except those in a ValueTally.
  HitTally hits;

  RuleCounters& operator+=(const RuleCounters& other);
};

// The hits of a descriptor rule whose metrics are named by the request's values.
struct ValueTally {
  uint64_t rule_id = 0;
  // The first two, as "key_value". Empty where a level is named as the file writes it.
  std::array<std::string, 2> levels;
  HitTally hits;
};

struct DomainTally {
  int64_t allowed = 0;
  int64_t refused = 0;
  // Allowed calls that no rule applied to.
  int64_t unmatched = 0;

  DomainTally& operator+=(const DomainTally& other);
};

// The upper bounds of the latency histogram's buckets, in microseconds.
inline constexpr std::array<int64_t, 14> kLatencyBounds = {
    1, 2, 5, 10, 25, 50, 100, 250, 500, 1'000, 2'500, 5'000, 10'000, 20'000};

// What may come to the limiter besides a live call, and its name in metrics.
inline constexpr std::array<std::string_view, 8> kOperationNames = {
    "sandbox", "peek", "report", "refund", "release", "renew", "inspect", "reset"};

// In the order of Rejection.
inline constexpr std::array<std::string_view, 9> kRejectionNames = {
    "unknown_domain",      "malformed",        "too_many_descriptors",
    "too_many_attributes", "batch_too_large",  "json_too_large",
    "unknown_meter",       "unmatched_report", "refund_without_charged_at"};

struct ProcessTally {
  int64_t store_errors = 0;
  // Calls to descriptor files, and how many of them the global shadow mode let through.
  int64_t descriptor_calls = 0;
  int64_t globally_shadowed = 0;
  // Descriptors counted under their rule's own name because kMaxValueSeries was reached.
  int64_t values_left_out = 0;
  std::array<int64_t, kRejectionNames.size()> rejections{};
  std::array<int64_t, kOperationNames.size()> operations{};
  // Not cumulative. The last has no upper bound.
  std::array<int64_t, kLatencyBounds.size() + 1> latencies{};
  std::chrono::nanoseconds latency_sum{};

  ProcessTally& operator+=(const ProcessTally& other);
};

// Everything counted, by one worker or by all.
struct Tallies {
  ProcessTally process;
  // By DomainId.
  absl::flat_hash_map<uint64_t, DomainTally> domains;
  // By Rule::id.
  absl::flat_hash_map<uint64_t, RuleCounters> rules;
  // By a hash of the rule and the values.
  absl::flat_hash_map<uint64_t, ValueTally> values;

  // Zeros for one that has counted nothing.
  DomainTally Of(const Domain& domain) const;
  RuleCounters Of(const Rule& rule) const;
};

uint64_t DomainId(const Domain& domain);

// One worker's counters. It allocates only at a rule's or a value's first call. Only readers
// contend for its lock, and each time for as long as a copy takes.
class WorkerTallies {
 public:
  static constexpr size_t kMaxValueSeries = 1000;

  explicit WorkerTallies(OpenLeases& leases) : leases_(leases) {}

  void Count(const Decision& decision);
  void CountStoreError(const Charges& charges);
  void CountRejection(Rejection reason);

  void AddTo(Tallies& total) const;

  // Forgets the domains and rules whose ids are not among these.
  void Retain(const absl::flat_hash_set<uint64_t>& ids);

 private:
  void CountLatency(const Charges& charges) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CountCall(const Decision& decision) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CountSlot(const Decision& decision, size_t index) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CountRules(const Decision& decision) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CountDescriptors(const Decision& decision) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  HitTally* HitsByValue(const Decision& decision, const Charges::Descriptor& descriptor)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  OpenLeases& leases_;
  mutable absl::Mutex mutex_;
  Tallies tallies_ ABSL_GUARDED_BY(mutex_);
};

// Whether a decision is a verdict on real traffic.
inline bool IsLiveCall(const Decision& decision) {
  return decision.charges.purpose == Purpose::kCall && !decision.charges.sandbox;
}

}  // namespace penstock
