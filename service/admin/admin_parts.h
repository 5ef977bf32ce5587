#pragma once

#include <functional>

#include "service/admin/key_registry.h"
#include "service/admin/override_registry.h"
#include "service/base/clock.h"
#include "service/base/event_loop.h"
#include "service/limiter/limiter.h"
#include "service/observe/telemetry.h"

namespace penstock {

// The parts of a server that its admin service works with. They must outlive it.
struct AdminParts {
  // What is in force. Called on any thread but a worker.
  std::function<Config()> config;
  // One worker's.
  EventLoop* loop = nullptr;
  Limiter* limiter = nullptr;
  OverrideRegistry* overrides = nullptr;
  KeyRegistry* keys = nullptr;
  const Telemetry* telemetry = nullptr;
  const Clock* clock = nullptr;
};

}  // namespace penstock
