#include "service/upgrade/shared_overrides_v1.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace penstock {
namespace {

constexpr Micros kRetryInterval = std::chrono::milliseconds(100);
// Each entry's field is 'k' and its key. A key of another type holds no overrides.
constexpr std::string_view kScript = R"(
  local hash = redis.pcall('HGETALL', KEYS[1])
  return hash.err and {} or hash)";

}  // namespace

SharedOverridesV1Reader::SharedOverridesV1Reader(EventLoop& loop, RedisConfig config, Done done)
    : done_(std::move(done)),
      router_(loop, std::move(config), kScript),
      ask_(loop, [this] { Ask(); }) {
  call_.on_end = [this](SendResult /*result*/, const redisReply* reply) { OnEnd(reply); };
  ask_.StartAtEndOfTurn();
}

void SharedOverridesV1Reader::Ask() {
  if (!router_.IsUp(0)) return OnEnd(nullptr);
  const std::string& lane = router_.keyspace().prefix(0);
  const std::string hash_tag = lane.substr(std::min(lane.find('{'), lane.size()));
  // The hash is the first key, as it was then, so that a proxy picks the shard that has it.
  call_.arguments = {"1", absl::StrCat(router_.config().prefix, "1:", hash_tag, "map:overrides-1")};
  router_.Run(call_);
}

void SharedOverridesV1Reader::OnEnd(const redisReply* reply) {
  if (reply == nullptr) return ask_.Start(kRetryInterval);
  MapEntries entries;
  const auto pairs = ElementsOf(*reply);
  for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
    std::string_view key = TextOf(*pairs[i]);
    const std::optional<MapEntry> entry = MapEntry::Decode(TextOf(*pairs[i + 1]));
    if (entry && absl::ConsumePrefix(&key, "k")) entries.emplace(key, *entry);
  }
  done_(entries);
}

}  // namespace penstock
