#include "service/store/redis/directory.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace penstock {
namespace {

// Reads a host and a port, which begin a node's entry and a sentinel's answer alike.
std::optional<RedisAddress> AddressOf(const redisReply& reply) {
  const auto fields = ElementsOf(reply);
  const int64_t port = fields.size() < 2 ? 0 : IntegerOf(*fields[1]).value_or(0);
  if (port <= 0 || port > UINT16_MAX) return std::nullopt;
  return RedisAddress{std::string(TextOf(*fields[0])), static_cast<int>(port)};
}

}  // namespace

Directory::Directory(EventLoop& loop, const RedisConfig& config, const Keyspace& keyspace,
                     Callbacks callbacks)
    : config_(config),
      keyspace_(keyspace),
      callbacks_(std::move(callbacks)),
      connection_(loop, config,
                  {.on_ready = [this] { SendQuestion(); },
                   .on_failure = [this](const std::string& problem) { OnFailure(problem); }}),
      sources_(config.seeds),
      login_(config.has_slots() ? config.login : config.sentinel_login) {}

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
  if (connection_.is_ready()) return SendQuestion();
  connection_.Open(sources_[current_ % sources_.size()], login_);
}

void Directory::SendQuestion() {
  connection_.Send(config_.has_slots()
                       ? CommandArgs{"CLUSTER", "SLOTS"}
                       : CommandArgs{"SENTINEL", "get-master-addr-by-name", config_.primary_name},
                   [this](const redisReply* reply) {
                     if (reply != nullptr) OnReply(*reply);
                   });
}

void Directory::OnReply(const redisReply& reply) {
  if (TextOf(reply).starts_with("NOAUTH") && login_.password.empty() &&
      !config_.login.password.empty()) {
    // Sentinels that want a login, and were given none, usually share the primary's.
    login_ = config_.login;
    connection_.Close();
    return AskCurrent();
  }
  if (IsError(reply)) return connection_.Fail(TextOf(reply));
  Primaries primaries;
  if (config_.has_slots()) {
    if (ElementsOf(reply).empty()) return connection_.Fail("the cluster has no slots assigned");
    primaries = ReadSlots(reply);
    // The primaries will say when something moves.
    connection_.Close();
  } else {
    primaries = {AddressOf(reply)};
    if (!primaries[0]) {
      return connection_.Fail(absl::StrCat("it knows no primary named ", config_.primary_name));
    }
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
  for (const redisReply* range : ElementsOf(reply)) {
    const auto fields = ElementsOf(*range);
    for (size_t i = 2; i < fields.size(); ++i) {
      std::optional<RedisAddress> address = AddressOf(*fields[i]);
      if (!address) continue;
      if (address->host.empty()) address->host = connection_.address().host;
      if (std::ranges::find(sources_, *address) == sources_.end()) sources_.push_back(*address);
      for (size_t lane = 0; i == 2 && lane < primaries.size(); ++lane) {
        const int slot = keyspace_.slot(lane);
        if (slot >= IntegerOf(*fields[0]) && slot <= IntegerOf(*fields[1])) {
          primaries[lane] = address;
        }
      }
    }
  }
  return primaries;
}

}  // namespace penstock
