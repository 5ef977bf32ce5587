#pragma once

#include "absl/status/status.h"
#include "service/server/options.h"

namespace penstock {

// Runs the server until SIGTERM or SIGINT, then drains it and saves its state.
// SIGHUP reloads the rules.
absl::Status Serve(const ServeOptions& options);

}  // namespace penstock
