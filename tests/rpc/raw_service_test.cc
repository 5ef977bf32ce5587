#include <grpcpp/version_info.h>
#include <gtest/gtest.h>

namespace penstock::rpc {
namespace {

TEST(RawServiceTest, WasCheckedAgainstThisVersionOfGrpc) {
  EXPECT_STREQ(GRPC_CPP_VERSION_STRING, "1.78.1")
      << "raw_service.h uses gRPC's private API, and raw_service.cc relies on the health service "
         "taking its request as a ByteBuffer. Compare the first with what the new protoc generates "
         "and the second with default_health_check_service.cc, then change the version here.";
}

}  // namespace
}  // namespace penstock::rpc
