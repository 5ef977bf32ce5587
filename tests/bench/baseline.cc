// The least that a server on the gRPC C++ library can cost: the callback API on the minimal stack,
// admitting every call without looking at it. Its one argument is the address to listen on.

#include "absl/log/check.h"
#include "envoy/service/ratelimit/v3/rls.grpc.pb.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"

namespace {

namespace rls = envoy::service::ratelimit::v3;

class EmptyService final : public rls::RateLimitService::CallbackService {
 public:
  grpc::ServerUnaryReactor* ShouldRateLimit(grpc::CallbackServerContext* context,
                                            const rls::RateLimitRequest* /*request*/,
                                            rls::RateLimitResponse* response) override {
    response->set_overall_code(rls::RateLimitResponse::OK);
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(grpc::Status::OK);
    return reactor;
  }
};

}  // namespace

int main(int argc, char** argv) {
  QCHECK_EQ(argc, 2) << "Usage: baseline HOST:PORT";
  EmptyService service;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(argv[1], grpc::InsecureServerCredentials());
  builder.AddChannelArgument(GRPC_ARG_MINIMAL_STACK, 1);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.RegisterService(&service);
  const auto server = builder.BuildAndStart();
  QCHECK(server != nullptr) << "Cannot listen on " << argv[1];
  server->Wait();
}
