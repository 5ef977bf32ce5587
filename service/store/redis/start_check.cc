#include "service/store/redis/start_check.h"

#include <algorithm>
#include <memory>

#include "absl/strings/str_cat.h"
#include "service/base/event_loop.h"
#include "service/store/redis/keyspace.h"
#include "service/store/redis/probe.h"

namespace penstock {
namespace {

// No call is answered during the wait.
constexpr Micros kShortestWait = std::chrono::milliseconds(150);
constexpr Micros kLongestWait = std::chrono::seconds(1);

}  // namespace

absl::Status CheckStoreAtStart(RedisConfig& config) {
  if (config.has_directory()) return absl::OkStatus();
  EventLoop loop;
  const Keyspace keyspace(config);
  const StoreProbe probe(config, keyspace);
  ProbeResult result;
  const auto check =
      std::make_unique<BalancerCheck>(loop, config, probe, [&](const ProbeResult& found) {
        result = found;
        loop.Stop();
      });
  Timer give_up(loop, [&loop] { loop.Stop(); });
  give_up.Start(std::clamp(config.timeout, kShortestWait, kLongestWait));
  loop.Run();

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
