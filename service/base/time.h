#pragma once

#include <chrono>
#include <cstdint>

namespace penstock {

// The tick of all arithmetic. Epoch microseconds are exact in Lua's doubles.
using Micros = std::chrono::microseconds;

// The wait of a call that can never fit.
inline constexpr Micros kNever = Micros::max();

// One moment on both clocks.
struct Instant {
  // Positive, and never steps. Its origin is of no meaning.
  Micros steady{};
  // Since the Unix epoch. May step either way.
  Micros wall{};
  // How far the wall clock has stepped forward in the last minutes, and so may yet be put back.
  Micros recent_step{};
};

constexpr int64_t CeilSeconds(Micros span) {
  return std::chrono::ceil<std::chrono::seconds>(span).count();
}

}  // namespace penstock
