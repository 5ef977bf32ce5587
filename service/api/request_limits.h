#pragma once

#include <cstdint>

namespace penstock {

// docs/limits.md lists these. A request past one fails with RESOURCE_EXHAUSTED.
inline constexpr int kMaxDescriptors = 256;
// Entries in one descriptor, or custom attributes in one native call.
inline constexpr int kMaxAttributes = 128;
inline constexpr int kMaxBatch = 1000;

// A refund's `charged_at` is before this Unix time, in the year 2242, so that Lua holds its
// microseconds exactly.
inline constexpr int64_t kMaxChargedAtSeconds = int64_t{1} << 33;

}  // namespace penstock
