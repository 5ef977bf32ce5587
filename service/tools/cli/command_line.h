#pragma once

#include <span>
#include <string>

#include "service/tools/cli/command.h"

namespace penstock {

// Runs the command that `arguments` name, which do not include the program's own name.
Exit RunCommandLine(std::span<const std::string> arguments);

}  // namespace penstock
