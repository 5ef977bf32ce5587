#pragma once

#include <grpcpp/impl/rpc_service_method.h>
#include <grpcpp/impl/server_callback_handlers.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/method_handler.h>

#include <cstddef>
#include <list>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace grpc {
class ServerBuilder;
}

// The gRPC library inflates a whole message before it checks the size, so a small request could
// take gigabytes. Our servers therefore take requests as bytes, and inflate them within a limit.
namespace penstock::rpc {

// Has the server leave requests compressed, and refuse any that is over `max_message_bytes` as
// sent. Its health service still reads compressed requests; its reflection does not.
void LeaveRequestsCompressed(grpc::ServerBuilder& builder, size_t max_message_bytes);

// Returns a request of such a server, inflated if it was compressed.
absl::StatusOr<grpc::Slice> ReadRequest(const grpc::ByteBuffer& request, size_t max_message_bytes);

inline grpc::Status ToGrpcStatus(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

// A service whose unary methods take and return bytes, and are chosen at run time.
//
// This is the only use of gRPC's private API, which is what protoc's output calls. The public
// counterpart, a generic service, would be missing from reflection's list. A test fails when gRPC's
// version changes, so that this class is checked again.
class RawService final : public grpc::Service {
 public:
  // `callback` takes a context, the request and the response, and returns a reactor.
  template <typename Callback>
  void AddCallback(const std::string& path, Callback callback) {
    Add(path, nullptr);
    MarkMethodRawCallback(static_cast<int>(paths_.size() - 1),
                          new grpc::internal::CallbackUnaryHandler<Bytes, Bytes>(callback));
  }

  // `handler` takes a context, the request and the response, and returns a status. It may block.
  template <typename Handler>
  void AddBlocking(const std::string& path, Handler handler) {
    Add(path, new grpc::internal::RpcMethodHandler<RawService, Bytes, Bytes>(
                  [handler](RawService*, grpc::ServerContext* context, const Bytes* request,
                            Bytes* response) { return handler(*context, *request, *response); },
                  this));
  }

 private:
  using Bytes = grpc::ByteBuffer;

  void Add(const std::string& path, grpc::internal::MethodHandler* handler) {
    AddMethod(new grpc::internal::RpcServiceMethod(paths_.emplace_back(path).c_str(),
                                                   grpc::internal::RpcMethod::NORMAL_RPC, handler));
  }

  // The library keeps pointers into these.
  std::list<std::string> paths_;
};

}  // namespace penstock::rpc
