#include "service/store/redis/probe.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/log/log.h"
#include "absl/random/random.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace penstock {
namespace {

using enum ProbeResult::Kind;

// A proxy that picks one of two servers at random passes this many once in 32,768 times.
constexpr size_t kWritesThroughOneAddress = 16;
constexpr size_t kConnectionsToCompare = 8;

// Returns the value that the first run on this server wrote to KEYS[2]. The key lives long so that
// no policy evicts it between runs. TIME is called to learn early that the user may.
constexpr std::string_view kWriteScript = R"(
  redis.call('TIME')
  local first = redis.call('GET', KEYS[2]) or ARGV[1]
  redis.call('SET', KEYS[2], first, 'EX', '40000000')
  return first)";
constexpr std::string_view kCleanUpScript = "return redis.call('DEL', KEYS[2])";
// Managed stores bar CONFIG. Inside a script, INFO also gets through a proxy to the right shard.
constexpr std::string_view kPolicyScript =
    "return string.match(redis.call('INFO', 'memory'), 'maxmemory_policy:(%S+)')";

void LogEvictionPolicy(const redisReply& reply) {
  const std::string_view policy = TextOf(reply);
  if (IsError(reply) || policy.empty()) {
    LOG_FIRST_N(INFO, 1) << "The shared store does not tell its eviction policy, which should be "
                            "noeviction. To have it checked, allow the INFO command.";
  } else if (policy != "noeviction") {
    LOG_FIRST_N(WARNING, 1) << "The shared store's eviction policy, " << policy
                            << ", can drop counts when memory is full. Set maxmemory-policy to "
                               "noeviction.";
  }
}

// Collects the replies to the test writes.
struct Findings {
  void AddError(std::string_view error) {
    // A cluster node that is being given its first slots owns no lane yet.
    if (result.kind != kUsable || (has_lanes && IsRedirect(error))) return;
    const bool slots = absl::StrContains(error, "CROSSSLOT") || IsRedirect(error) ||
                       absl::StrContains(error, "same slot");
    result = {.kind = slots && !has_lanes ? kHasSlots : kError, .problem = std::string(error)};
  }

  void AddWrite(const redisReply& reply) {
    if (IsError(reply)) return AddError(TextOf(reply));
    if (first_value.empty()) first_value = TextOf(reply);
    if (result.kind != kUsable || first_value == TextOf(reply)) return;
    result = {.kind = kScattersKeys,
              .problem =
                  "this address sends one key to several servers, so counts would be wrong. Make "
                  "the proxy hash by key, or name one server"};
  }

  bool has_lanes = false;
  size_t replies_due = 0;
  StoreProbe::Done done;
  std::string first_value;
  ProbeResult result;
};

}  // namespace

StoreProbe::StoreProbe(const RedisConfig& config, const Keyspace& keyspace)
    : config_(config),
      keyspace_(keyspace),
      key_name_(absl::StrCat("probe:", absl::Hex(absl::Uniform<uint64_t>(absl::BitGen())))) {}

void StoreProbe::Run(const std::vector<Connection*>& connections, size_t lane, Done done) const {
  const size_t writes = config_.has_directory() ? 1 : kWritesThroughOneAddress;
  const auto findings = std::make_shared<Findings>(Findings{
      .has_lanes = keyspace_.lane_count() > 1, .replies_due = writes, .done = std::move(done)});
  // Without lanes the keys have no hash tag, so a store with slots refuses these three together.
  const std::string key = keyspace_.prefix(lane) + key_name_;
  const CommandArgs keys = {"3", keyspace_.first_key(lane), key, key + ":other"};
  Connection* const first = connections.front();

  for (Connection* connection : connections) {
    if (config_.database == 0) break;
    connection->Send({"SELECT", absl::StrCat(config_.database)}, [findings](const auto* reply) {
      if (reply != nullptr && IsError(*reply)) findings->AddError(TextOf(*reply));
    });
  }
  const auto on_write = [findings, first, keys](const redisReply* reply) {
    if (reply == nullptr) return;
    findings->AddWrite(*reply);
    if (--findings->replies_due > 0 || !first->is_ready()) return;
    first->Send({"EVAL", kCleanUpScript}, keys, [](const redisReply* /*reply*/) {});
    first->Send({"EVAL", kPolicyScript}, keys, [findings](const redisReply* policy) {
      if (policy == nullptr) return;
      if (findings->result.kind == kUsable && !IsRedirect(TextOf(*policy))) {
        LogEvictionPolicy(*policy);
      }
      findings->done(findings->result);
    });
  };
  for (size_t i = 0; i < writes; ++i) {
    CommandArgs arguments = keys;
    arguments.Add(absl::StrCat(i));
    connections[i % connections.size()]->Send({"EVAL", kWriteScript}, arguments, on_write);
  }
}

BalancerCheck::BalancerCheck(EventLoop& loop, const RedisConfig& config, const StoreProbe& probe,
                             StoreProbe::Done done)
    : config_(config), probe_(probe), done_(std::move(done)) {
  for (size_t i = 0; i < kConnectionsToCompare; ++i) {
    Connection& connection = connections_.emplace_back(
        loop, config,
        Connection::Callbacks{
            .on_ready = [this] { OnReady(); },
            .on_failure = [this](const std::string& /*problem*/) { Finish({}); }});
    connection.Open(config.seeds[0], config.login);
  }
}

void BalancerCheck::OnReady() {
  if (!std::ranges::all_of(connections_, &Connection::is_ready)) return;
  std::vector<Connection*> all;
  all.reserve(connections_.size());
  for (Connection& connection : connections_) all.push_back(&connection);
  probe_.Run(all, /*lane=*/0, [this](const ProbeResult& result) {
    if (result.kind == kUsable) *config_.leads_to_one_server = true;
    Finish(result);
  });
}

void BalancerCheck::Finish(const ProbeResult& result) {
  for (Connection& connection : connections_) connection.Close();
  done_(result);
}

}  // namespace penstock
