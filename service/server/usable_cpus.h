#pragma once

#include <optional>
#include <string>

namespace penstock {

// The CPUs that this process may use, by its affinity and its cgroups' quotas.
int UsableCpus();

// The tightest CPU quota, rounded up, of the cgroup that the file `membership`
// names under `root`, and of its ancestors. Absent if none has one.
std::optional<int> CgroupCpuQuota(const std::string& membership, const std::string& root);

}  // namespace penstock
