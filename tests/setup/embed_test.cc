#include <gtest/gtest.h>

#include "tests/setup/sample.h"

namespace penstock {
namespace {

TEST(EmbedFiles, KeepsEveryByte) { EXPECT_EQ(embedded::kSampleFileTxt, "\"quoted\" \\ )\" é1\n"); }

}  // namespace
}  // namespace penstock
