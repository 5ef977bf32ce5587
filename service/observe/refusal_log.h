#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "service/limiter/decision.h"

namespace penstock {

// Logs a sample of one worker's refusals, and of those that shadow rules would make: for each rule,
// the first in every ten seconds of the clock, and at most ten a second in all.
class RefusalLog {
 public:
  // Logs the refusal of a live call, if it is the rule's turn.
  void Consider(const Decision& decision) {
    if (decision.verdict.refusing) Sample(decision, *decision.verdict.refusing);
    if (decision.verdict.shadow_refusing) Sample(decision, *decision.verdict.shadow_refusing);
  }

 private:
  static constexpr std::chrono::seconds kRuleInterval{10};
  static constexpr int kMaxLinesPerSecond = 10;
  // Rules that share a place share their turns.
  static constexpr size_t kPlaces = 1024;

  void Sample(const Decision& decision, size_t charge);

  // The interval in which a rule was last logged.
  std::array<int64_t, kPlaces> logged_in_{};
  std::chrono::seconds second_{};
  int lines_in_second_ = 0;
};

}  // namespace penstock
