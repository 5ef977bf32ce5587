#pragma once

#include <cstdint>

namespace penstock {

// What becomes of a call that the shared store does not decide in time.
enum class OnStoreFailure : uint8_t {
  // Each instance admits its share of the limit.
  kShare,
  // Each instance admits all that it last knew to be left.
  kDecideAlone,
  // The call fails with UNAVAILABLE.
  kFail,
  kRefuse,
};

}  // namespace penstock
