#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "service/base/clock.h"
#include "service/limiter/charges.h"
#include "service/limiter/config.h"
#include "service/limiter/decision.h"
#include "service/limiter/matcher.h"
#include "service/limiter/observer.h"
#include "service/store/store.h"

namespace penstock {

// Takes calls through their stages: request, charges, result, verdict. Every API does this:
//
//   ChargesBatch& batch = limiter.NewBatch();
//   const absl::Status matched = limiter.matcher().Match(domain, request, batch.Add());
//   if (!matched.ok()) return Fail(matched);
//   limiter.Decide(batch, [](const absl::Status& status, std::span<const Decision> decisions) {
//     // Write the reply.
//   });
//
// The limiter keeps each call while the store works, and then reuses its memory, so that a decision
// allocates nothing. One thread owns a limiter. Several may share a thread-safe store.
class Limiter {
 public:
  struct Options {
    // Makes every descriptor a quota descriptor.
    bool quota_mode = false;
    // Counts as usual, but admits every call at once and sends no headers.
    bool shadow_mode = false;
    // Set only after an upgrade.
    Matcher::MayAdopt may_adopt;
  };

  // Gets a decision for each entry of the batch, or none and the store's error. The decisions last
  // until it returns. It allocates if it captures more than two pointers.
  using Done = absl::AnyInvocable<void(const absl::Status&, std::span<const Decision>) &&>;

  // `observer` may be null. All three must outlive the limiter.
  Limiter(Store& store, const Clock& clock, Observer* observer, Config config, Options options);
  ~Limiter();

  // Calls that are with the store keep the config that they were matched by.
  void SetConfig(Config config);

  Matcher& matcher() { return matcher_; }
  const Config& config() const { return *config_; }
  const Options& options() const { return options_; }

  // Returns an empty batch. Fill it and give it to Decide with no other call between, or drop it.
  ChargesBatch& NewBatch();

  // Charges the store with each entry of the batch on its own. Calls `done` once, on this thread:
  // before it returns, or later from the event loop.
  void Decide(ChargesBatch& batch, Done done);

 private:
  struct PendingCall;

  void OnStoreAnswered(PendingCall& call);
  void Recycle(PendingCall& call);

  Store& store_;
  Observer* const observer_;
  const Options options_;
  std::shared_ptr<const Config> config_;
  Matcher matcher_;
  std::vector<std::unique_ptr<PendingCall>> calls_;
  // The calls that are not with the store, and how many entries they keep memory for.
  std::vector<PendingCall*> idle_;
  size_t idle_entries_ = 0;
};

}  // namespace penstock
