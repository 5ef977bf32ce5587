#include "service/tools/cli/serve_flags.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>

namespace penstock {
namespace {

using namespace std::chrono_literals;

class ServeFlagsTest : public ::testing::Test {
 protected:
  ServeFlagsTest() { DeclareServeFlags(flags_, options_); }

  bool Give(std::string_view name, std::string_view value) {
    const auto entry = std::ranges::find(flags_.entries(), name,
                                         [](const Flags::Entry& each) { return each.flag.name; });
    return entry != flags_.entries().end() && entry->read(value).ok();
  }

  Flags flags_;
  ServeOptions options_;
};

TEST_F(ServeFlagsTest, EachIsAlsoAVariable) {
  for (const Flags::Entry& entry : flags_.entries()) {
    EXPECT_TRUE(entry.flag.from_environment) << entry.flag.name;
  }
}

TEST_F(ServeFlagsTest, ReadsSizesAsKubernetesDoes) {
  for (const auto& [text, bytes] :
       std::initializer_list<std::pair<std::string_view, size_t>>{{"64MiB", 64 << 20},
                                                                  {"64Mi", 64 << 20},
                                                                  {"1.5 gib", 3 << 29},
                                                                  {"500MB", 500'000'000},
                                                                  {"2g", 2'000'000'000},
                                                                  {"4096", 4096}}) {
    EXPECT_TRUE(Give("--max-memory", text)) << text;
    EXPECT_EQ(options_.max_memory_bytes, bytes) << text;
  }
  for (const std::string_view text : {"", "MiB", "0", "-1G", "nan", "1e30", "12 parsecs"}) {
    EXPECT_FALSE(Give("--max-memory", text)) << text;
  }
}

TEST_F(ServeFlagsTest, ReadsDurationsChoicesAndSwitches) {
  EXPECT_TRUE(Give("--store-timeout", "40ms") && Give("--drain", "0") &&
              Give("--transport", "GRPC") && Give("--shadow-mode", "yes") &&
              Give("--header-names", "A,B,C"));
  EXPECT_EQ(options_.store_timeout, 40ms);
  EXPECT_EQ(options_.drain, 0s);
  EXPECT_EQ(options_.transport, ServeOptions::Transport::kGrpc);
  EXPECT_TRUE(options_.descriptors.shadow_mode);
  EXPECT_THAT(options_.descriptors.header_names, ::testing::ElementsAre("A", "B", "C"));

  EXPECT_FALSE(Give("--store-timeout", "40"));
  EXPECT_FALSE(Give("--transport", "slow"));
  EXPECT_FALSE(Give("--threads", "-1"));
  EXPECT_FALSE(Give("--header-names", "A,B,C\r\n"));
}

TEST(DefaultStateDirTest, FollowsTheXdgSpecification) {
  setenv("HOME", "/home/user", 1);
  setenv("XDG_STATE_HOME", "/state", 1);
  EXPECT_EQ(DefaultStateDir().value(), "/state/penstock");
  setenv("XDG_STATE_HOME", "relative", 1);
  EXPECT_EQ(DefaultStateDir().value(), "/home/user/.local/state/penstock");
  unsetenv("HOME");
  EXPECT_THAT(DefaultStateDir().status().message(), ::testing::HasSubstr("--state-dir"));
}

}  // namespace
}  // namespace penstock
