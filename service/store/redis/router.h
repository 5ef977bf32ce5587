#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "service/base/event_loop.h"
#include "service/store/redis/config.h"
#include "service/store/redis/connection.h"
#include "service/store/redis/directory.h"
#include "service/store/redis/keyspace.h"
#include "service/store/redis/probe.h"

namespace penstock {

// What became of a call that was meant for the store.
enum class SendResult : uint8_t {
  kDone,
  // It certainly did not run.
  kNotRun,
  // It may have run, or may yet, so it must not be sent again.
  kUnknown,
  // It did not run, because its keys are on their way from one node to another.
  kMigrating,
};

// One run of a script.
struct ScriptCall {
  size_t lane = 0;
  // The number of keys, the keys, and then the other arguments. See Keyspace::first_key.
  CommandArgs arguments;
  // Runs once for each Run, never inline. The reply is null unless the result is kDone.
  absl::AnyInvocable<void(SendResult, const redisReply*)> on_end;
};

// Runs one script on the primary of each lane, whatever the topology. It keeps a connection to
// each primary, follows redirects and failovers, and never repeats a call that may have run.
//
// A node that fails, or answers with any error but a redirect, is down until a new connection
// to it has passed a test write.
//
// A plain URL may turn out to lead to hash slots. The keyspace then changes from one lane to many,
// but only after that one lane has been down for a while.
class Router {
 public:
  // `script` must outlive the router. Destroying it drops the callbacks that are still due.
  Router(EventLoop& loop, RedisConfig config, std::string_view script);
  ~Router();

  // Whether the lane's primary is ready, or is being tried for the first time.
  bool IsUp(size_t lane) const;
  bool AllUp() const;

  // The lane must be up, and `call` must live until its end.
  void Run(ScriptCall& call);

  // Handles at once the replies that have arrived.
  void Poll();

  const RedisConfig& config() const { return config_; }
  const Keyspace& keyspace() const { return keyspace_; }
  int64_t failures() const { return failures_; }
  // The last failure, in words for a log.
  const std::string& problem() const { return problem_; }

 private:
  struct Node;
  struct Attempt {
    ScriptCall* call;
    uint8_t retries = 0;
    bool asking = false;
    bool with_source = false;
  };

  void StartDirectory();
  Node& NodeAt(const RedisAddress& address);
  void Connect(Node& node);
  void Probe(Node& node);
  void OnProbe(Node& node, const ProbeResult& result);
  void LookForOtherNodes(Node& node);
  void OnFailure(const std::string& problem);
  void OnNodeFailure(Node& node, const std::string& problem);
  void OnPrimaries(const Directory::Primaries& primaries);
  void SendUnrouted();
  void Send(Node* node, Attempt attempt);
  void OnError(Node& node, Attempt attempt, std::string_view error);
  void Tick();

  EventLoop& loop_;
  RedisConfig config_;
  Keyspace keyspace_;
  const CommandArgs by_source_;
  const CommandArgs by_hash_;
  const StoreProbe probe_;
  std::optional<Directory> directory_;
  Timer tick_;

  std::map<RedisAddress, std::unique_ptr<Node>> nodes_;
  // The primary of each lane, or null where none is known.
  std::vector<Node*> primaries_;
  // Until the directory first answers or fails, calls wait here.
  bool discovering_ = false;
  std::vector<Attempt> unrouted_;
  // Set by a probe. The keyspace follows at the next attempt to connect.
  bool found_slots_ = false;
  int64_t failures_ = 0;
  std::string problem_;
};

}  // namespace penstock
