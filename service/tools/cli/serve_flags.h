#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "service/server/options.h"
#include "service/tools/cli/flags.h"

namespace penstock {

// A flag for each field of `options`, each also read from its PENSTOCK_* variable.
void DeclareServeFlags(Flags& flags, ServeOptions& options);

// $XDG_STATE_HOME/penstock, or else ~/.local/state/penstock.
absl::StatusOr<std::string> DefaultStateDir();

}  // namespace penstock
