#include "tests/bench/callers.h"

#include <algorithm>

#include "absl/log/check.h"

namespace penstock::bench {
namespace {

constexpr uint64_t kRunawayEvery = 100;
constexpr double kZipfExponent = 1.01;

}  // namespace

Callers::Callers(const Options& options)
    : options_(options),
      random_(options.seed),
      zipf_(std::max(options.count, 2U) - 1, kZipfExponent),
      next_new_(options.first),
      accounts_(options.spread == Spread::kNew ? 0 : options.count) {
  QCHECK_GE(options.count, options.spread == Spread::kZipf ? 2U : 1U) << "Too few keys";
  QCHECK_LE(uint64_t{options.first} + options.count, CallTemplate::kCallers) << "Too many keys";
}

uint32_t Callers::Next() {
  if (options_.runaway != 0 && ++issued_ % kRunawayEvery == 0) return options_.runaway;
  if (options_.spread == Spread::kNew) return next_new_++;
  if (options_.spread == Spread::kZipf) return options_.first + zipf_(random_);
  return options_.first + static_cast<uint32_t>(random_() % options_.count);
}

void Callers::Record(uint32_t caller, Verdict verdict) {
  if (verdict == Verdict::kFailed) {
    ++failed_;
    return;
  }
  const bool admitted = verdict == Verdict::kAdmitted;
  ++(admitted ? admitted_ : refused_);
  if (accounts_.empty() && !IsRunaway(caller)) {
    new_refused_ += admitted ? 0 : 1;
    return;
  }
  Account& account = IsRunaway(caller) ? runaway_ : accounts_[caller - options_.first];
  ++account.calls;
  account.admitted += admitted ? 1 : 0;
}

uint64_t Callers::Wrong() const {
  auto error = [](const Account& account, uint64_t allowed) {
    const uint64_t expected = std::min<uint64_t>(account.calls, allowed);
    return expected > account.admitted ? expected - account.admitted : account.admitted - expected;
  };
  uint64_t wrong = new_refused_ + error(runaway_, options_.limit / options_.runaway_cost);
  for (const Account& account : accounts_) wrong += error(account, options_.limit);
  return wrong;
}

}  // namespace penstock::bench
