#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "service/base/event_loop.h"
#include "service/store/redis/config.h"

struct redisContext;

namespace penstock {

// A real valkey-server on a free port of loopback, which ends with the object or the process.
class Valkey {
 public:
  explicit Valkey(std::vector<std::string> options = {});
  ~Valkey();

  // Returns once it answers. It starts empty.
  void Start();
  void Kill();
  void Freeze() const;
  void Thaw() const;

  // The reply as text, with the items of an array on lines of their own.
  std::string Run(const std::vector<std::string>& command) const;

  // How many times it has run `command`, which is in lower case.
  int64_t Calls(const std::string& command) const;

  std::string port() const { return std::to_string(port_); }
  std::string url() const { return "redis://127.0.0.1:" + port(); }

 private:
  int port_;
  std::vector<std::string> options_;
  pid_t process_ = 0;
  mutable std::shared_ptr<redisContext> client_;
};

// Three primaries.
class ValkeyCluster {
 public:
  ValkeyCluster();

  Valkey& node(size_t index) { return *nodes_[index]; }
  std::string url() const { return "redis+cluster://127.0.0.1:" + nodes_[0]->port(); }
  void Flush();

 private:
  std::array<std::unique_ptr<Valkey>, 3> nodes_;
};

// Each is started once for all tests, and emptied by this call.
Valkey& EmptyValkey();
ValkeyCluster& EmptyCluster();

// With a timeout that a loaded machine does not reach.
RedisConfig PatientConfig(const std::string& url);

// Turns the loop until `done`, and ends the process if that takes a minute.
void RunUntil(EventLoop& loop, absl::FunctionRef<bool()> done);

}  // namespace penstock
