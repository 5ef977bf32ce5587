#include "service/server/usable_cpus.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace penstock {
namespace {

// The quota in a made-up cgroup tree. `self` is /proc/self/cgroup.
std::optional<int> QuotaOf(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = testing::TempDir() + "/cgroup";
  std::filesystem::remove_all(root);
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  return CgroupCpuQuota(root / "self", root);
}

TEST(CgroupCpuQuota, TakesTheTightestAncestorRoundedUp) {
  EXPECT_EQ(QuotaOf({{"self", "0::/pod/app\n"},
                     {"cpu.max", "max 100000\n"},
                     {"pod/cpu.max", "150000 100000\n"},
                     {"pod/app/cpu.max", "400000 100000\n"}}),
            2);
  EXPECT_EQ(QuotaOf({{"self", "0::/\n"}, {"cpu.max", "10000 100000\n"}}), 1);
}

TEST(CgroupCpuQuota, ReadsVersion1) {
  EXPECT_EQ(QuotaOf({{"self", "5:memory:/other\n4:cpu,cpuacct:/docker/id\n"},
                     {"cpu/cpu.cfs_quota_us", "300000\n"},
                     {"cpu/cpu.cfs_period_us", "100000\n"}}),
            3);
}

TEST(CgroupCpuQuota, IsAbsentWithoutOne) {
  EXPECT_EQ(QuotaOf({{"self", "0::/\n"}, {"cpu.max", "max 100000\n"}}), std::nullopt);
  EXPECT_EQ(QuotaOf({}), std::nullopt);
}

}  // namespace
}  // namespace penstock
