#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "service/tools/calc/rate.h"
#include "service/tools/simulate/caller_tally.h"
#include "service/tools/simulate/request.h"
#include "service/tools/simulate/simulation.h"

namespace penstock {

// Made-up traffic, which begins at the start of a UTC day.
struct Pattern {
  enum class Kind : uint8_t {
    // Evenly spaced calls at `rate`, until just before `duration`.
    kSteady,
    // The same rate, in volleys of `volley` calls at once.
    kBursty,
    // Calls until it is refused and waits exactly as long as it is told, up to and at `duration`.
    kGreedy,
  };

  Kind kind = Kind::kSteady;
  Rate rate;
  int64_t volley = 1;
  Micros duration{};
  // Each of these makes the calls. Their times are not used.
  std::vector<Request> callers;
};

// The same traffic through one simulation, or through two that are compared.
class Comparison {
 public:
  // `candidate` may be null. `on_progress` hears every so often how many calls have been decided.
  Comparison(std::unique_ptr<Simulation> baseline, std::unique_ptr<Simulation> candidate,
             absl::AnyInvocable<void(int64_t)> on_progress = nullptr);

  void Play(const Request& request);

  // Fails if the pattern would go on for too long. A greedy caller adapts to its rules, so its
  // calls under two sets of them do not pair up, and count as neither newly refused nor newly
  // allowed.
  absl::Status Play(const Pattern& pattern);

  const Simulation& baseline() const { return *baseline_; }
  const Simulation* candidate() const { return candidate_.get(); }
  // Calls that only the candidate refuses, and that only the baseline does.
  const CallerTally& newly_refused() const { return newly_refused_; }
  const CallerTally& newly_allowed() const { return newly_allowed_; }

 private:
  absl::Status PlayGreedy(const Pattern& pattern, Simulation& simulation);
  void CountCall();

  std::unique_ptr<Simulation> baseline_;
  std::unique_ptr<Simulation> candidate_;
  absl::AnyInvocable<void(int64_t)> on_progress_;
  int64_t calls_ = 0;
  CallerTally newly_refused_;
  CallerTally newly_allowed_;
};

}  // namespace penstock
