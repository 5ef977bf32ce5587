#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "service/base/time.h"
#include "service/limiter/charges.h"

namespace penstock {

// The concurrency slots that this instance gave out and has not seen released. It exists to count
// late releases: the store forgets a slot when its lease ends, and Envoy sends a release also for
// requests that took none, so a release that frees nothing proves nothing by itself.
//
// Any thread may call it. A slot whose entry is in use is left out, so a count is never too high.
class OpenLeases {
 public:
  // Notes a slot that was taken or renewed.
  void Add(const Charge& charge, Micros now);

  // Notes a release. Returns whether the slot was given out here, and its lease has ended.
  bool RemoveAndTellIfLate(const Charge& charge, Micros now);

 private:
  static constexpr size_t kEntries = size_t{1} << 16;

  // The upper half of a hash of the slot, and the Unix second in which its lease ends. Zero is
  // free.
  std::array<std::atomic<uint64_t>, kEntries> entries_{};
};

}  // namespace penstock
