#include <string>
#include <string_view>
#include <vector>

#include "service/tools/cli/command_line.h"
#include "service/tools/cli/ratelimit_env.h"

int main(int argc, char** argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::string_view program = argv[0];
  if (arguments.empty() && (program == "ratelimit" || program.ends_with("/ratelimit"))) {
    if (!penstock::AdoptRatelimitEnvironment()) return static_cast<int>(penstock::Exit::kError);
    arguments.emplace_back("serve");
  }
  return static_cast<int>(penstock::RunCommandLine(arguments));
}
