#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "service/base/time.h"
#include "service/tools/cli/flags.h"

namespace google::protobuf {
class MessageLite;
}

namespace grpc {
class Channel;
}

namespace penstock {

// A running server, for the commands that ask one.
struct Remote {
  // Declares `--timeout` and the TLS flags. The command declares the address itself.
  void Declare(Flags& flags);

  // Makes one call of `method`, such as "/penstock.v1.RateLimiter/Release". An error has the
  // call's status code and, if the server was not reached, advice.
  absl::Status Call(std::string_view method, const google::protobuf::MessageLite& request,
                    google::protobuf::MessageLite& response) const;

  // "host:port" or "unix:PATH", as `serve` takes it.
  std::string address;
  // The flag that sets it, for the advice.
  std::string address_flag = "--grpc";
  // If set, sent as "authorization: Bearer ...".
  std::string token;
  Micros timeout = std::chrono::seconds(5);

  // Any of the four below implies it.
  bool tls = false;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  std::string tls_server_name;

  // Made by the first call, so that later ones reach the same instance.
  mutable std::shared_ptr<grpc::Channel> channel;
};

}  // namespace penstock
