#include "service/server/usable_cpus.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <thread>
#include <vector>

#include "absl/strings/str_split.h"

namespace penstock {
namespace {

// No quota is spelt "max" in version 2 and "-1" in version 1.
std::optional<int> QuotaIn(const std::string& group, bool version_2) {
  int64_t quota = 0;
  int64_t period = 0;
  if (version_2) {
    std::ifstream(group + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>((quota + period - 1) / period);
}

}  // namespace

std::optional<int> CgroupCpuQuota(const std::string& membership, const std::string& root) {
  std::optional<int> tightest;
  std::ifstream lines(membership);
  for (std::string line; std::getline(lines, line);) {
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(parts[1], ',');
    const bool version_2 = parts[1].empty();
    if (!version_2 && std::ranges::count(controllers, "cpu") == 0) continue;

    std::string group = version_2 ? root : root + "/cpu";
    for (const std::string_view level : absl::StrSplit(parts[2], '/')) {
      group.append("/").append(level);
      if (const std::optional<int> quota = QuotaIn(group, version_2)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
    }
  }
  return tightest;
}

int UsableCpus() {
  cpu_set_t allowed;
  const int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                       ? CPU_COUNT(&allowed)
                       : static_cast<int>(std::thread::hardware_concurrency());
  return std::min(cpus, CgroupCpuQuota("/proc/self/cgroup", "/sys/fs/cgroup").value_or(cpus));
}

}  // namespace penstock
