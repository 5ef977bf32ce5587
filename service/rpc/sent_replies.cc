#include "service/rpc/sent_replies.h"

#include <nghttp2/nghttp2.h>

#include <algorithm>

namespace penstock::rpc {

void PostUndo(EventLoop& loop, UnaryMethod& method, std::string_view token) {
  loop.Post([&method, token = std::string(token)] { method.undo(token); });
}

void SentReplies::Add(int32_t stream_id, bool from_envoy, UnaryMethod& method,
                      std::string_view token) {
  if (next_ == replies_.size()) replies_.emplace_back();
  Reply& reply = replies_[next_];
  next_ = (next_ + 1) % capacity_;
  reply.stream_id = stream_id;
  reply.from_envoy = from_envoy;
  reply.method = &method;
  reply.token = token;
}

void SentReplies::OnReset(int32_t stream_id, uint32_t error_code, EventLoop& loop) {
  const auto reply = std::ranges::find(replies_, stream_id, &Reply::stream_id);
  if (reply == replies_.end()) return;
  reply->stream_id = 0;
  // STREAM_CLOSED answers a frame that came after the end. Some clients send NO_ERROR to tidy up
  // after a finished call. Envoy never does, and its older versions cancel with that code.
  const bool cancels =
      error_code == NGHTTP2_NO_ERROR ? reply->from_envoy : error_code != NGHTTP2_STREAM_CLOSED;
  if (cancels) PostUndo(loop, *reply->method, reply->token);
}

void SentReplies::Clear() {
  replies_ = std::vector<Reply>();
  next_ = 0;
}

}  // namespace penstock::rpc
