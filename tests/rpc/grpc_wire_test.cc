#include "service/rpc/grpc_wire.h"

#include <gtest/gtest.h>

#include <chrono>
#include <optional>
#include <string>

namespace penstock::rpc {
namespace {

TEST(GrpcWireTest, ParsesEachUnitOfATimeout) {
  EXPECT_EQ(ParseTimeout("99999999H"), std::chrono::hours(99'999'999));
  EXPECT_EQ(ParseTimeout("2M"), std::chrono::minutes(2));
  EXPECT_EQ(ParseTimeout("3S"), std::chrono::seconds(3));
  EXPECT_EQ(ParseTimeout("20m"), std::chrono::milliseconds(20));
  EXPECT_EQ(ParseTimeout("5u"), Micros(5));
  EXPECT_EQ(ParseTimeout("1999n"), Micros(1));
  for (const char* text : {"", "m", "20", "20s", "-1S", "+1S", " 1S", "1.5S", "100000000n"}) {
    EXPECT_EQ(ParseTimeout(text), std::nullopt) << text;
  }
}

TEST(GrpcWireTest, KeepsAStatusMessageFitForAHeader) {
  EXPECT_EQ(EncodeStatusMessage(" a b\t"), "%20a b%09");
  EXPECT_LT(EncodeStatusMessage(std::string(100'000, '\xff')).size(), 8192);
}

}  // namespace
}  // namespace penstock::rpc
