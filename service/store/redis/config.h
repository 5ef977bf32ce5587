#pragma once

#include <atomic>
#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "service/base/time.h"

namespace penstock {

class StoreTls;

struct RedisAddress {
  // A name, an IP address or, with port zero, the path of a Unix socket.
  std::string host;
  int port = 0;

  std::string ToString() const;

  friend auto operator<=>(const RedisAddress&, const RedisAddress&) = default;
};

// An empty password means no authentication.
struct RedisLogin {
  std::string user;
  std::string password;
  // If set, the password is read from here again for each connection.
  std::string password_file;
};

// How to reach a shared store.
struct RedisConfig {
  enum class Topology : uint8_t {
    // One server, or a proxy that routes a script by its first key.
    kStandalone,
    kSentinel,
    kCluster,
    // No URL says this: it is found out about a plain one. The keys are those of a cluster.
    kSlotsBehindOneAddress,
  };

  // Whether sentinels or cluster nodes tell where the primaries are.
  bool has_directory() const {
    return topology == Topology::kSentinel || topology == Topology::kCluster;
  }
  bool has_slots() const {
    return topology == Topology::kCluster || topology == Topology::kSlotsBehindOneAddress;
  }

  Topology topology = Topology::kStandalone;
  // The server, the sentinels, or some nodes of the cluster. Never empty.
  std::vector<RedisAddress> seeds;
  // The name under which the sentinels know the primary.
  std::string primary_name;
  RedisLogin login;
  RedisLogin sentinel_login;
  int database = 0;
  // Begins every key.
  std::string prefix = "penstock:";
  // Null without TLS.
  std::shared_ptr<StoreTls> tls;
  // The name that certificates must bear. Empty means each server's address.
  std::string tls_name;
  // Set once the address is seen to lead all connections to one server. Copies share it.
  std::shared_ptr<std::atomic<bool>> leads_to_one_server = std::make_shared<std::atomic<bool>>();
  // The longest that a call waits for the store.
  Micros timeout = std::chrono::milliseconds(15);
};

// Removes any "user:password@" from the front of `location`, and returns that login decoded.
RedisLogin TakeLogin(std::string_view& location);

// Reads the URL of `--store`, as docs/stores.md defines it, and the files that it
// names. The passwords apply where the URL gives none. No error quotes one.
absl::StatusOr<RedisConfig> ParseRedisUrl(std::string_view url, std::string_view password = "",
                                          std::string_view sentinel_password = "");

}  // namespace penstock
