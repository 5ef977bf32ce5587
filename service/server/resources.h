#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

// How much of the machine this process may use.
namespace penstock {

// Where to find the process's cgroups, of version 1 or 2.
struct Cgroups {
  std::string membership = "/proc/self/cgroup";
  std::string root = "/sys/fs/cgroup";
};

// Each returns the tightest limit of the cgroup and its ancestors, or nothing if none has one.
// The quota is in CPUs, rounded up, and the limit in bytes.
std::optional<int64_t> CgroupCpuQuota(const Cgroups& cgroups = {});
std::optional<int64_t> CgroupMemoryLimit(const Cgroups& cgroups = {});

// Returns the number of CPUs that the process's affinity and its cgroups allow.
int UsableCpus();

// Returns the default of --max-memory for a process that may use `limit` bytes in all.
size_t DefaultMaxMemory(std::optional<int64_t> limit = CgroupMemoryLimit());

}  // namespace penstock
