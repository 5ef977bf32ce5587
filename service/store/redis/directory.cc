#include "service/store/redis/directory.h"

#include <hiredis/hiredis.h>

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace penstock {

Directory::Directory(EventLoop& loop, const RedisConfig& config, const Keyspace& keyspace,
                     Resolver& resolver, Callbacks callbacks)
    : config_(config),
      keyspace_(keyspace),
      callbacks_(std::move(callbacks)),
      connection_(loop, config, resolver,
                  [this](const std::string& problem) { OnFailure(problem); }),
      sources_(config.seeds) {}

void Directory::Ask(bool doubt) {
  if (tries_left_ > 0) return;
  if (doubt && connection_.is_idle()) {
    connection_.Close();
    ++current_;
  }
  tries_left_ = sources_.size();
  AskCurrent();
}

void Directory::AskCurrent() {
  const bool sentinel = config_.topology == RedisConfig::Topology::kSentinel;
  if (!connection_.is_open()) {
    connection_.Open(sources_[current_ % sources_.size()],
                     sentinel ? config_.sentinel_login : config_.login);
  }
  connection_.Send(sentinel
                       ? CommandArgs{"SENTINEL", "get-master-addr-by-name", config_.primary_name}
                       : CommandArgs{"CLUSTER", "SLOTS"},
                   [this](const redisReply* reply) {
                     if (reply != nullptr) OnReply(*reply);
                   });
}

void Directory::OnReply(const redisReply& reply) {
  if (reply.type == REDIS_REPLY_ERROR) return connection_.Fail(TextOf(reply));
  Primaries primaries;
  if (config_.topology == RedisConfig::Topology::kSentinel) {
    int port = 0;
    if (reply.elements != 2 || !absl::SimpleAtoi(TextOf(*reply.element[1]), &port) || port <= 0) {
      return connection_.Fail(absl::StrCat("it knows no primary named ", config_.primary_name));
    }
    primaries.emplace_back(RedisAddress{std::string(TextOf(*reply.element[0])), port});
  } else {
    if (reply.elements == 0) return connection_.Fail("the cluster has no slots assigned");
    primaries = ReadSlots(reply);
    // The primaries will say when something moves.
    if (connection_.is_idle()) connection_.Close();
  }
  tries_left_ = 0;
  callbacks_.on_answer(primaries);
}

void Directory::OnFailure(const std::string& problem) {
  ++current_;
  if (tries_left_ == 0) return;
  if (--tries_left_ > 0) return AskCurrent();
  callbacks_.on_failure(problem);
}

// Each range is its first slot, its last, its primary and then its replicas.
Directory::Primaries Directory::ReadSlots(const redisReply& reply) {
  Primaries primaries(keyspace_.lane_count());
  sources_ = config_.seeds;
  for (const redisReply* range : std::span(reply.element, reply.elements)) {
    for (size_t i = 2; i < range->elements; ++i) {
      const redisReply& node = *range->element[i];
      if (node.elements < 2 || node.element[1]->integer <= 0) continue;
      RedisAddress address = {std::string(TextOf(*node.element[0])),
                              static_cast<int>(node.element[1]->integer)};
      if (address.host.empty()) address.host = connection_.address().host;
      if (std::ranges::find(sources_, address) == sources_.end()) sources_.push_back(address);
      for (size_t lane = 0; i == 2 && lane < primaries.size(); ++lane) {
        const int slot = keyspace_.slot(lane);
        if (slot >= range->element[0]->integer && slot <= range->element[1]->integer) {
          primaries[lane] = address;
        }
      }
    }
  }
  return primaries;
}

}  // namespace penstock
