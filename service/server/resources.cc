#include "service/server/resources.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace penstock {
namespace {

// Returns the directories of the process's cgroups for `controller`, and of their ancestors.
// A container may see only some of them.
std::vector<std::string> Directories(const Cgroups& cgroups, std::string_view controller) {
  std::vector<std::string> directories;
  std::ifstream lines(cgroups.membership);
  for (std::string line; std::getline(lines, line);) {
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(parts[1], ',');
    const bool version_2 = parts[1].empty();
    if (!version_2 && std::ranges::count(controllers, controller) == 0) continue;

    std::string directory = version_2 ? cgroups.root : absl::StrCat(cgroups.root, "/", controller);
    for (const std::string_view level : absl::StrSplit(parts[2], '/')) {
      directories.push_back(directory.append("/").append(level));
    }
  }
  return directories;
}

// No limit is spelt "max", which reads as zero, or "-1".
void Tighten(std::optional<int64_t>& tightest, int64_t limit) {
  if (limit > 0) tightest = std::min(limit, tightest.value_or(limit));
}

}  // namespace

std::optional<int64_t> CgroupCpuQuota(const Cgroups& cgroups) {
  std::optional<int64_t> tightest;
  for (const std::string& directory : Directories(cgroups, "cpu")) {
    int64_t quota = 0;
    int64_t period = 0;
    std::ifstream(directory + "/cpu.max") >> quota >> period;
    std::ifstream(directory + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(directory + "/cpu.cfs_period_us") >> period;
    if (period > 0) Tighten(tightest, (quota + period - 1) / period);
  }
  return tightest;
}

std::optional<int64_t> CgroupMemoryLimit(const Cgroups& cgroups) {
  std::optional<int64_t> tightest;
  for (const std::string& directory : Directories(cgroups, "memory")) {
    // Above memory.high the kernel slows the process down, which is as bad for a caller.
    for (const char* file : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"}) {
      int64_t limit = 0;
      std::ifstream(directory + file) >> limit;
      Tighten(tightest, limit);
    }
  }
  return tightest;
}

int UsableCpus() {
  cpu_set_t allowed;
  const int64_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                           ? CPU_COUNT(&allowed)
                           : static_cast<int>(std::thread::hardware_concurrency());
  return static_cast<int>(std::min(cpus, CgroupCpuQuota().value_or(cpus)));
}

size_t DefaultMaxMemory(std::optional<int64_t> limit) {
  constexpr int64_t kLeast = 2 << 20;
  constexpr int64_t kMost = 256 << 20;
  // For the program itself, its rules and its connections, which also get half of a larger limit.
  constexpr int64_t kReserved = 32 << 20;
  return limit ? std::clamp(std::min(*limit / 2, *limit - kReserved), kLeast, kMost) : kMost;
}

}  // namespace penstock
