#include "service/rpc/raw_service.h"

#include <grpcpp/server_builder.h>
#include <grpcpp/support/proto_buffer_reader.h>
#include <grpcpp/support/server_interceptor.h>

#include <memory>
#include <string_view>
#include <vector>

#include "service/rpc/grpc_wire.h"

namespace penstock::rpc {
namespace {

namespace experimental = grpc::experimental;

// The C buffer behind a ByteBuffer says how it is compressed, and only a reader shows that buffer.
class EncodingReader final : public grpc::ProtoBufferReader {
 public:
  using ProtoBufferReader::ProtoBufferReader;

  Encoding encoding() {
    const grpc_compression_algorithm algorithm = reader()->buffer_in->data.raw.compression;
    if (algorithm == GRPC_COMPRESS_NONE) return Encoding::kIdentity;
    return algorithm == GRPC_COMPRESS_GZIP ? Encoding::kGzip : Encoding::kDeflate;
  }
};

// Inflates the request of one call to the library's health service, which takes it as a ByteBuffer.
class HealthInflater final : public experimental::Interceptor {
 public:
  explicit HealthInflater(size_t max_message_bytes) : max_message_bytes_(max_message_bytes) {}

  void Intercept(experimental::InterceptorBatchMethods* batch) override {
    using enum experimental::InterceptionHookPoints;
    if (batch->QueryInterceptionHookPoint(POST_RECV_MESSAGE) &&
        batch->GetRecvMessage() != nullptr) {
      auto& request = *static_cast<grpc::ByteBuffer*>(batch->GetRecvMessage());
      const absl::StatusOr<grpc::Slice> message = ReadRequest(request, max_message_bytes_);
      status_ = message.status();
      // A lone zero is no valid message, so the service ends the call.
      const grpc::Slice bytes = message.value_or(grpc::Slice(std::string(1, '\0')));
      request = grpc::ByteBuffer(&bytes, 1);
    }
    if (batch->QueryInterceptionHookPoint(PRE_SEND_STATUS) && !status_.ok()) {
      batch->ModifySendStatus(ToGrpcStatus(status_));
    }
    batch->Proceed();
  }

 private:
  size_t max_message_bytes_;
  absl::Status status_;
};

class HealthInflaterFactory final : public experimental::ServerInterceptorFactoryInterface {
 public:
  explicit HealthInflaterFactory(size_t max_message_bytes)
      : max_message_bytes_(max_message_bytes) {}

  experimental::Interceptor* CreateServerInterceptor(experimental::ServerRpcInfo* call) override {
    const std::string_view path = call->method() != nullptr ? call->method() : "";
    if (path != "/grpc.health.v1.Health/Check" && path != "/grpc.health.v1.Health/Watch") {
      return nullptr;
    }
    return new HealthInflater(max_message_bytes_);
  }

 private:
  size_t max_message_bytes_;
};

}  // namespace

void LeaveRequestsCompressed(grpc::ServerBuilder& builder, size_t max_message_bytes) {
  builder.SetMaxReceiveMessageSize(static_cast<int>(max_message_bytes));
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  std::vector<std::unique_ptr<experimental::ServerInterceptorFactoryInterface>> factories;
  factories.push_back(std::make_unique<HealthInflaterFactory>(max_message_bytes));
  builder.experimental().SetInterceptorCreators(std::move(factories));
}

absl::StatusOr<grpc::Slice> ReadRequest(const grpc::ByteBuffer& request, size_t max_message_bytes) {
  grpc::Slice bytes;
  if (!request.DumpToSingleSlice(&bytes).ok()) {
    return absl::InternalError("the message cannot be read");
  }
  // The reader does not change the buffer.
  const Encoding encoding = EncodingReader(const_cast<grpc::ByteBuffer*>(&request)).encoding();
  if (encoding == Encoding::kIdentity) return bytes;
  std::string buffer;
  const absl::StatusOr<std::string_view> message =
      Decompress({reinterpret_cast<const char*>(bytes.begin()), bytes.size()}, encoding,
                 max_message_bytes, buffer);
  if (!message.ok()) return message.status();
  return grpc::Slice(message->data(), message->size());
}

}  // namespace penstock::rpc
