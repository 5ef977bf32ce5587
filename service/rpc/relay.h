#pragma once

#include <nghttp2/nghttp2.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "service/base/event_loop.h"
#include "service/net/socket.h"
#include "service/rpc/http2.h"

namespace penstock::rpc {

class FastStream;

// Carries one connection's calls for health, reflection and unknown methods to
// the gRPC library, as an HTTP/2 client on the same loop. None of those reads
// metadata, so only the path and the messages go there. What waits in either
// direction counts as the connection's buffers.
class Relay {
 public:
  Relay(net::Connection& owner, net::UniqueFd library);

  // Returns whether the relay can take another call.
  bool usable() const;

  // Starts a call and returns its id. `stream` gets the reply and then a status, unless it cancels
  // first. After the status or the cancel, the id must not be used.
  int32_t Start(FastStream& stream, std::string_view path);
  void Send(int32_t id, std::string_view message);
  void EndRequest(int32_t id);
  void Cancel(int32_t id);

  // Ends every call as UNAVAILABLE, and takes no more.
  void FailAll();

 private:
  struct Call {
    FastStream* stream = nullptr;
    SendBuffer request;
    size_t counted_bytes = 0;
    bool request_ended = false;
    absl::StatusCode code = absl::StatusCode::kUnavailable;
    std::string encoded_message;
  };
  struct Hooks;

  Call* Find(int32_t id);
  void Complete(int32_t id);
  void Forget(int32_t id);
  void Flush();

  net::Connection& owner_;
  net::Socket socket_;
  Timer flusher_;
  Http2Ptr<nghttp2_session> session_;
  absl::node_hash_map<int32_t, Call> calls_;
  bool failed_ = false;
};

}  // namespace penstock::rpc
