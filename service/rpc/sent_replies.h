#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "service/base/event_loop.h"
#include "service/rpc/unary_call.h"

namespace penstock::rpc {

// Runs the method's `undo` from the event loop, and so outside nghttp2's callbacks.
void PostUndo(EventLoop& loop, UnaryMethod& method, std::string_view token);

// The undo tokens of one connection's latest replies. A peer's cancel can cross our reply on the
// wire, and then arrives for a stream that we have closed.
class SentReplies {
 public:
  // A peer that opens at most `capacity` streams at once cannot have more replies unread.
  explicit SentReplies(size_t capacity) : capacity_(capacity) {}

  void Add(int32_t stream_id, bool from_envoy, UnaryMethod& method, std::string_view token);

  // Undoes the reply on that stream, if this RST_STREAM says that the peer did not take it.
  void OnReset(int32_t stream_id, uint32_t error_code, EventLoop& loop);

  // Forgets every reply, and frees the memory.
  void Clear();

 private:
  struct Reply {
    int32_t stream_id = 0;
    bool from_envoy = false;
    UnaryMethod* method = nullptr;
    std::string token;
  };

  size_t capacity_;
  // A ring, whose entries keep their memory.
  std::vector<Reply> replies_;
  size_t next_ = 0;
};

}  // namespace penstock::rpc
