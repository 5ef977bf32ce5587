#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "service/base/clock.h"
#include "service/limiter/decision.h"
#include "service/limiter/lease.h"
#include "service/limiter/observer.h"
#include "service/rules/call.h"
#include "service/store/store.h"

namespace penstock {

// A question for a policy.
struct PolicyRequest {
  Call call;
  // Any but kRenew.
  Purpose purpose = Purpose::kCall;
  // Or the amount of a report or a refund. A call that costs 0 is a peek.
  uint64_t cost = 1;
  // Names the slots to take or release. Without it concurrency rules are
  // skipped, because nothing could give the slot back.
  std::optional<int64_t> lease;
  // For a report, and for a refund to a meter.
  std::string_view meter;
  // For a refund: when the charge that it undoes was made. Zero means the newest.
  Micros charged_at{};
  // The longest that the caller can wait for its turn in a leaky bucket.
  Micros max_delay = kNever;
  // Uses buckets that are apart from the live ones and local to this instance.
  bool sandbox = false;
};

// One descriptor of a question for a descriptor file.
struct DescriptorRequest {
  std::span<const Attribute> entries;
  uint64_t cost = 1;
  bool refund = false;
  // The descriptor's own fixed-window limit, in place of any rule's.
  std::optional<Limit> limit;
};

// Turns calls into decisions, in two steps: a Prepare method matches the rules
// and changes no bucket, and Decide charges the store and draws the verdict.
// Nothing in a request needs to outlive its Prepare.
//
// One thread owns a limiter. Several may share a thread-safe store.
class Limiter {
 public:
  struct Options {
    // Makes every descriptor a quota descriptor.
    bool quota_mode = false;
    // Counts as usual, but admits every call at once and sends no headers.
    bool shadow_mode = false;
  };

  // `observer` may be null. All three must outlive the limiter.
  Limiter(Store& store, const Clock& clock, Observer* observer, Config config, Options options);

  // Decisions already prepared keep the config that they began with.
  void SetConfig(Config config);
  const Config& config() const { return *config_; }
  const Options& options() const { return options_; }

  // As RuleSet::Choose, but a failure counts as a rejection. The result lasts until SetConfig.
  absl::StatusOr<const Domain*> FindDomain(std::string_view name) const;

  // Rejects the request if `domain` is not a policy or lacks the meter, and a report that
  // matches no rule of its meter.
  absl::Status Prepare(const Domain& domain, const PolicyRequest& request,
                       Decision& decision) const;

  // `domain` must be a descriptor file.
  void Prepare(const Domain& domain, std::span<const DescriptorRequest> descriptors,
               Micros max_delay, Decision& decision) const;

  // `lease_id` is from LeaseId, and `purpose` is kRelease or kRenew. Text that
  // is no lease id prepares a decision with no charges.
  void PrepareLease(std::string_view lease_id, Purpose purpose, Decision& decision) const;

  // Calls `done` as Store::Apply does. `decision` must live until then.
  void Decide(Decision& decision, Store::Done done);

  // Frees the slots that AppendLease wrote down, for a caller that will never release them.
  void Abandon(std::string_view lease);

  // Tells the observer of a request that will not be decided.
  void Reject(Rejection reason) const;

 private:
  void Begin(Purpose purpose, const Domain* domain, Decision& decision) const;
  void PrepareLease(const std::optional<Lease>& lease, Purpose purpose, Decision& decision) const;

  Store& store_;
  const Clock& clock_;
  Observer* const observer_;
  const Options options_;
  std::shared_ptr<const Config> config_;
};

}  // namespace penstock
