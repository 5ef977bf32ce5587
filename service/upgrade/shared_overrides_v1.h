#pragma once

#include "absl/functional/any_invocable.h"
#include "service/base/event_loop.h"
#include "service/store/redis/config.h"
#include "service/store/redis/map_entry.h"
#include "service/store/redis/router.h"

namespace penstock {

// Reads the overrides that format 1 keeps in the shared store, erasures included. They keep their
// stamps, so importing them a second time changes nothing.
//
// Their hash is never written, because its presence tells that the store may hold old buckets.
class SharedOverridesV1Reader {
 public:
  // Must not destroy the reader.
  using Done = absl::AnyInvocable<void(const MapEntries&)>;

  // Tries until the store answers, and then runs `done` on the loop.
  SharedOverridesV1Reader(EventLoop& loop, RedisConfig config, Done done);

 private:
  void Ask();
  void OnEnd(const redisReply* reply);

  Done done_;
  ScriptCall call_;
  Router router_;
  Timer ask_;
};

}  // namespace penstock
