#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/base/optimization.h"

namespace penstock::transport {

enum class Bound : uint8_t {
  kConnections,
  kFileDescriptors,
  kStreams,
  kMessageBytes,
  kHeaderBytes,
  kHttpBodyBytes,
  kBufferedBytes,
  kHeldReplies,
  kResetFlood,
  kFrameFlood,
  kSlowPeer,
  kIdle,
};

// In the order of Bound.
inline constexpr auto kBoundNames = std::to_array<std::string_view>({
    "connections",
    "file_descriptors",
    "streams",
    "message_bytes",
    "header_bytes",
    "http_body_bytes",
    "buffered_bytes",
    "held_replies",
    "reset_flood",
    "frame_flood",
    "slow_peer",
    "idle",
});

// Written by one thread and read by any. An ordinary call touches none.
struct alignas(ABSL_CACHELINE_SIZE) Counters {
  void Hit(Bound bound) { ++hits[static_cast<size_t>(bound)]; }

  std::array<std::atomic<uint64_t>, kBoundNames.size()> hits{};
  std::atomic<uint64_t> connections{0};
  std::atomic<uint64_t> held_replies{0};
  std::atomic<uint64_t> tls_failures{0};
  std::atomic<uint64_t> tls_reload_failures{0};
};

}  // namespace penstock::transport
