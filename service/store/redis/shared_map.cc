#include "service/store/redis/shared_map.h"

#include <hiredis/hiredis.h>

#include <deque>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "service/store/redis/router.h"
#include "service/store/redis/scripts.h"

namespace penstock {
namespace {

constexpr Micros kPollInterval = std::chrono::milliseconds(250);
// An instance that has been cut off for longer may restore an entry that was erased.
constexpr Micros kErasuresKept = std::chrono::days(7);
constexpr size_t kMaxQueuedWrites = 1024;

// Fields and values are as shared_map.lua describes them.
using Hash = std::map<std::string, std::string>;
constexpr std::string_view kNewStamp = "0000000000000000";

Micros StampOf(std::string_view value) {
  int64_t stamp = 0;
  return Micros(absl::SimpleAtoi(value.substr(0, kNewStamp.size()), &stamp) ? stamp : 0);
}

bool IsLive(std::string_view value) {
  return value.size() > kNewStamp.size() && value[kNewStamp.size()] == '+';
}

absl::Status Unavailable(std::string_view problem) {
  return absl::UnavailableError(absl::StrCat("the shared store is unavailable: ", problem));
}

}  // namespace

// Has at most one call out: the next write, or else a poll, with whatever the store has lost.
class SharedMap::Replica {
 public:
  Replica(EventLoop& loop, RedisConfig config, const std::string& name, OnChange on_change)
      : on_change_(std::move(on_change)),
        router_(loop, std::move(config), embedded::kSharedMapLua),
        key_(absl::StrCat(router_.keyspace().prefix(0), "map:", name)),
        next_(loop, [this] { Next(); }) {
    call_.on_end = [this](SendResult /*result*/, const redisReply* reply) { OnEnd(reply); };
    next_.StartAtEndOfTurn();
  }

  void Write(std::string field, std::string value, Done done) {
    if (writes_.size() < kMaxQueuedWrites) {
      writes_.push_back({std::move(field), std::move(value), std::move(done)});
    } else {
      turned_away_.push_back(std::move(done));
    }
    next_.StartAtEndOfTurn();
  }

 private:
  struct PendingWrite {
    std::string field;
    std::string value;
    Done done;
  };

  void Next() {
    for (Done& done : std::exchange(turned_away_, {})) {
      std::move(done)(absl::ResourceExhaustedError("too many writes await the shared store"));
    }
    if (call_out_) return;
    call_out_ = true;
    writing_ = lost_.empty() && !writes_.empty();
    if (!router_.IsUp(0)) return OnEnd(nullptr);
    call_.arguments = {"1", key_, version_, absl::StrCat(kMaxEntries),
                       absl::StrCat(kErasuresKept.count())};
    for (const auto& [field, value] : lost_) call_.arguments.Add(CommandArgs{field, value});
    if (writing_) call_.arguments.Add(CommandArgs{writes_.front().field, writes_.front().value});
    router_.Run(call_);
  }

  void OnEnd(const redisReply* reply) {
    call_out_ = false;
    if (reply == nullptr) {
      next_.Start(kPollInterval);
      for (PendingWrite& write : std::exchange(writes_, {})) {
        std::move(write.done)(Unavailable(router_.problem()));
      }
      return;
    }
    const bool has_hash = reply->elements == 2;
    if (has_hash) Merge(*reply->element[1], Micros(reply->element[0]->integer));
    if (writing_) {
      Done done = std::move(writes_.front().done);
      writes_.pop_front();
      std::move(done)(has_hash ? absl::OkStatus()
                               : absl::ResourceExhaustedError(absl::StrCat(
                                     "the shared store holds at most ", kMaxEntries, " entries")));
    }
    next_.Start(writes_.empty() && lost_.empty() ? kPollInterval : Micros::zero());
  }

  void Merge(const redisReply& reply, Micros now) {
    Hash stored;
    for (size_t i = 0; i + 1 < reply.elements; i += 2) {
      stored.emplace(TextOf(*reply.element[i]), TextOf(*reply.element[i + 1]));
    }
    version_ = stored["version"];
    stored.erase("version");
    lost_.clear();
    for (const auto& [field, value] : hash_) {
      if (!IsLive(value) && StampOf(value) < now - kErasuresKept) continue;
      const auto found = stored.find(field);
      if (StampOf(value) > (found == stored.end() ? Micros::zero() : StampOf(found->second))) {
        stored[field] = lost_[field] = value;
      }
    }
    hash_ = std::move(stored);

    Entries entries;
    for (const auto& [field, value] : hash_) {
      if (IsLive(value) && field.starts_with('k')) {
        entries.emplace(field.substr(1), value.substr(kNewStamp.size() + 1));
      }
    }
    if (shown_ == entries) return;
    shown_ = std::move(entries);
    on_change_(*shown_);
  }

  OnChange on_change_;
  ScriptCall call_;
  Router router_;
  const std::string key_;
  Timer next_;

  std::string version_;
  Hash hash_;
  Hash lost_;
  std::optional<Entries> shown_;
  std::deque<PendingWrite> writes_;
  std::deque<Done> turned_away_;
  bool call_out_ = false;
  // Whether the call that is out carries the first of `writes_`.
  bool writing_ = false;
};

SharedMap::SharedMap(EventLoop& loop, RedisConfig config, const std::string& name,
                     OnChange on_change)
    : replica_(std::make_unique<Replica>(loop, std::move(config), name, std::move(on_change))) {}

SharedMap::~SharedMap() = default;

void SharedMap::Set(const std::string& key, const std::string& value, Done done) {
  replica_->Write("k" + key, absl::StrCat(kNewStamp, "+", value), std::move(done));
}

void SharedMap::Erase(const std::string& key, Done done) {
  replica_->Write("k" + key, absl::StrCat(kNewStamp, "-"), std::move(done));
}

}  // namespace penstock
