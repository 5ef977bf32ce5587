#pragma once

#include <future>
#include <string>
#include <vector>

#include "service/store/redis/config.h"

namespace penstock {

// What a new connection needs that can be slow to get.
struct Lookup {
  // The host's IP addresses in order of preference, or the path of a Unix socket.
  std::vector<std::string> addresses;
  // Why there are no addresses.
  std::string problem;
  std::string password;
};

// Resolves the host, and reads the password file and the TLS files again. Work that can block runs
// on a thread of its own, which nothing waits for: the future may be dropped at any time.
std::future<Lookup> StartLookup(const RedisConfig& config, const RedisAddress& address,
                                const RedisLogin& login);

}  // namespace penstock
