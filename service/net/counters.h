#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/base/optimization.h"

namespace penstock::net {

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

// The name of each Bound, in order.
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

// What one thread has counted. Any thread may read it. An ordinary call changes nothing here.
struct alignas(ABSL_CACHELINE_SIZE) Counters {
  void Hit(Bound bound) { ++hits[static_cast<size_t>(bound)]; }

  std::array<std::atomic<uint64_t>, kBoundNames.size()> hits{};
  std::atomic<uint64_t> connections{0};
  std::atomic<uint64_t> held_replies{0};
  std::atomic<uint64_t> tls_failures{0};
  std::atomic<uint64_t> tls_reload_failures{0};
};

}  // namespace penstock::net
