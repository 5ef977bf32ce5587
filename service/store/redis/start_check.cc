#include "service/store/redis/start_check.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "service/base/event_loop.h"
#include "service/store/redis/connection.h"
#include "service/store/redis/keyspace.h"
#include "service/store/redis/probe.h"

namespace penstock {
namespace {

// Several, to notice a balancer that gives each connection to another server.
constexpr size_t kConnections = 8;
// The ports stay shut during the wait.
constexpr Micros kShortestWait = std::chrono::milliseconds(150);
constexpr Micros kLongestWait = std::chrono::seconds(1);

std::optional<ProbeResult> ProbeOnce(const RedisConfig& config) {
  EventLoop loop;
  const Keyspace keyspace(config);
  const StoreProbe probe(config, keyspace);
  std::optional<ProbeResult> result;
  std::deque<Connection> connections;
  std::vector<Connection*> ready;
  for (size_t i = 0; i < kConnections; ++i) {
    const auto on_ready = [&, i] {
      ready.push_back(&connections[i]);
      if (ready.size() < kConnections || !std::ranges::all_of(ready, &Connection::is_ready)) return;
      probe.Run(ready, /*lane=*/0, [&](const ProbeResult& found) {
        result = found;
        loop.Stop();
      });
    };
    const auto on_failure = [&loop](const std::string& /*problem*/) { loop.Stop(); };
    connections.emplace_back(loop, config, Connection::Callbacks{on_ready, on_failure})
        .Open(config.seeds[0], config.login);
  }
  Timer give_up(loop, [&loop] { loop.Stop(); });
  give_up.Start(std::clamp(config.timeout, kShortestWait, kLongestWait));
  loop.Run();
  return result;
}

}  // namespace

absl::Status CheckStoreAtStart(RedisConfig& config) {
  if (config.has_directory()) return absl::OkStatus();
  const ProbeResult result = ProbeOnce(config).value_or(ProbeResult());
  if (result.kind == ProbeResult::Kind::kScattersKeys) {
    return absl::FailedPreconditionError(
        absl::StrCat("--store: ", config.seeds[0].ToString(), ": ", result.problem));
  }
  if (result.kind == ProbeResult::Kind::kHasSlots) {
    config.topology = RedisConfig::Topology::kSlotsBehindOneAddress;
  }
  return absl::OkStatus();
}

}  // namespace penstock
