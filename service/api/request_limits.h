#pragma once

namespace penstock {

// docs/limits.md lists these. A request past one fails with RESOURCE_EXHAUSTED.
inline constexpr int kMaxDescriptors = 256;
// Entries in one descriptor, or custom attributes in one native call.
inline constexpr int kMaxAttributes = 128;
inline constexpr int kMaxBatch = 1000;

}  // namespace penstock
