#include "service/server/admin_site.h"

#include <utility>

#include "absl/log/log.h"
#include "service/admin/access.h"
#include "service/observe/logging/logging.h"
#include "service/server/listeners.h"

namespace penstock {

AdminSite::AdminSite(const ServeOptions& options, Workers& workers, const Clock& clock,
                     const StateDir* state_dir, const std::optional<RedisConfig>& store)
    : options_(options),
      workers_(workers),
      clock_(clock),
      local_dir_(store ? nullptr : state_dir),
      overrides_(
          store ? SharedOverrideStorage(*store, state_dir, clock) : LocalOverrideStorage(state_dir),
          clock, [&workers](std::shared_ptr<const Overrides> overrides) {
            workers.SetOverrides(std::move(overrides));
          }) {}

absl::Status AdminSite::LoadOverrides() {
  if (local_dir_ != nullptr) {
    if (absl::Status moved = KeepSharedOverridesLocally(*local_dir_); !moved.ok()) return moved;
  }
  return overrides_.Open();
}

absl::StatusOr<std::string> AdminSite::Listen(EventLoop& main_loop, const Telemetry& telemetry) {
  const bool is_default = options_.admin.empty();
  if (options_.admin == "off" || (is_default && options_.state_dir == "off")) return "off";
  Worker& worker = *workers_.all().front();
  auto listener = AdminListener::Open(
      main_loop,
      {.address = is_default ? DefaultAdminAddress(options_.state_dir) : options_.admin,
       .token_file = options_.admin_token_file,
       .tls = AdminTls(options_),
       .proxies_authority = options_.tls_client_ca},
      {.config = [this] { return workers_.config(); },
       .loop = &worker.loop,
       .limiter = worker.limiter.get(),
       .overrides = &overrides_,
       .telemetry = &telemetry,
       .clock = &clock_});
  if (listener.ok()) {
    listener_ = *std::move(listener);
    return listener_->address();
  }
  if (!is_default || !options_.admin_token_file.empty()) return listener.status();
  // A state directory may be too deep for a socket, or on a volume that has none.
  LOG(WARNING) << "The admin service is off; give it an address with --admin"
               << Field("error", listener.status().message());
  return "off";
}

}  // namespace penstock
