#include <string>
#include <vector>

#include "service/cli/command_line.h"

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  return static_cast<int>(penstock::RunCommandLine(arguments));
}
