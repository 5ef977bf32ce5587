#include "service/server/resources.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace penstock {
namespace {

using Files = std::map<std::string, std::string>;

// Makes a cgroup tree. `self` is /proc/self/cgroup.
Cgroups TreeOf(const Files& files) {
  const std::filesystem::path root = testing::TempDir() + "/cgroup";
  std::filesystem::remove_all(root);
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  return {.membership = root / "self", .root = root};
}

std::optional<int64_t> QuotaOf(const Files& files) { return CgroupCpuQuota(TreeOf(files)); }

size_t DefaultMiB(const Files& files) {
  return DefaultMaxMemory(CgroupMemoryLimit(TreeOf(files))) >> 20;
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

TEST(DefaultMaxMemory, IsHalfOfTheTightestLimit) {
  Files files = {{"self", "0::/pod/app\n"},
                 {"pod/memory.max", "134217728\n"},
                 {"pod/app/memory.max", "max\n"},
                 {"pod/app/memory.high", "max\n"}};
  EXPECT_EQ(DefaultMiB(files), 64);
  files["pod/app/memory.high"] = "104857600\n";
  EXPECT_EQ(DefaultMiB(files), 50);
  // A container of version 1 sees its own cgroup as the root.
  EXPECT_EQ(DefaultMiB({{"self", "5:memory:/docker/id\n4:cpu:/other\n0::/\n"},
                        {"memory/memory.limit_in_bytes", "268435456\n"}}),
            128);
}

TEST(DefaultMaxMemory, LeavesRoomForTheProgramUnderASmallLimit) {
  EXPECT_EQ(DefaultMaxMemory(48 << 20), 16 << 20);
  EXPECT_EQ(DefaultMaxMemory(30 << 20), 2 << 20);
}

TEST(DefaultMaxMemory, Is256MiBWithRoomToSpare) {
  EXPECT_EQ(DefaultMiB({}), 256);
  EXPECT_EQ(DefaultMiB({{"self", "0::/\n"}, {"memory.max", "max\n"}}), 256);
  EXPECT_EQ(DefaultMiB({{"self", "5:memory:/\n"},
                        {"memory/memory.limit_in_bytes", "9223372036854771712\n"}}),
            256);
}

}  // namespace
}  // namespace penstock
