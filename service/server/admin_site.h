#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "service/admin/admin_listener.h"
#include "service/admin/override_book.h"
#include "service/server/options.h"
#include "service/server/workers.h"

namespace penstock {

// A server's overrides, and the listener that changes them. It belongs to the main
// thread, and all that it is given must outlive it.
class AdminSite {
 public:
  // Overrides live in `store` if there is one, or else in `state_dir`, which may be null.
  AdminSite(const ServeOptions& options, Workers& workers, const Clock& clock,
            const StateDir* state_dir, const std::optional<RedisConfig>& store);

  // Call it before any port opens, so that no call is decided without them.
  absl::Status LoadOverrides();

  // Gives the address that was bound, or "off".
  absl::StatusOr<std::string> Listen(EventLoop& main_loop, const Telemetry& telemetry);

 private:
  const ServeOptions& options_;
  Workers& workers_;
  const Clock& clock_;
  // The state directory, if the overrides live there.
  const StateDir* const local_dir_;
  OverrideBook overrides_;
  std::unique_ptr<AdminListener> listener_;
};

}  // namespace penstock
