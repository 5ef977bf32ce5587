#include "service/rpc/relay.h"

#include <array>
#include <utility>

#include "absl/strings/numbers.h"
#include "service/rpc/fast_stream.h"
#include "service/rpc/grpc_wire.h"

namespace penstock::rpc {

// nghttp2's callbacks.
struct Relay::Hooks {
  static Relay& Of(void* self) { return *static_cast<Relay*>(self); }

  static void OnHeader(Call& call, std::string_view name, std::string_view value) {
    int code = 0;
    if (name == "grpc-status" && absl::SimpleAtoi(value, &code)) {
      call.code = static_cast<absl::StatusCode>(code);
    } else if (name == "grpc-message") {
      call.encoded_message = value;
    }
  }

  static nghttp2_ssize ReadRequest(nghttp2_session* /*session*/, int32_t id, uint8_t* buffer,
                                   size_t size, uint32_t* flags, nghttp2_data_source* /*source*/,
                                   void* self) {
    Call* call = Of(self).Find(id);
    if (call == nullptr) return NGHTTP2_ERR_DEFERRED;
    const size_t taken = call->request.Take(buffer, size);
    if (call->request.empty() && call->request_ended) {
      *flags |= NGHTTP2_DATA_FLAG_EOF;
    } else if (taken == 0) {
      return NGHTTP2_ERR_DEFERRED;
    }
    return static_cast<nghttp2_ssize>(taken);
  }

  static Http2Ptr<nghttp2_session_callbacks> NewTable() {
    nghttp2_session_callbacks* table = nullptr;
    nghttp2_session_callbacks_new(&table);
    nghttp2_session_callbacks_set_on_header_callback(
        table, [](nghttp2_session*, const nghttp2_frame* frame, const uint8_t* name,
                  size_t name_size, const uint8_t* value, size_t value_size, uint8_t, void* self) {
          if (Call* call = Of(self).Find(frame->hd.stream_id)) {
            OnHeader(*call, AsText(name, name_size), AsText(value, value_size));
          }
          return 0;
        });
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
        table,
        [](nghttp2_session*, uint8_t, int32_t id, const uint8_t* data, size_t size, void* self) {
          if (const Call* call = Of(self).Find(id)) call->stream->SendBytes(AsText(data, size));
          return 0;
        });
    nghttp2_session_callbacks_set_on_frame_recv_callback(
        table, [](nghttp2_session*, const nghttp2_frame* frame, void* self) {
          if (EndsStream(*frame)) Of(self).Complete(frame->hd.stream_id);
          return 0;
        });
    nghttp2_session_callbacks_set_on_stream_close_callback(
        table, [](nghttp2_session*, int32_t id, uint32_t, void* self) {
          Of(self).Complete(id);
          return 0;
        });
    return Http2Ptr<nghttp2_session_callbacks>(table);
  }
};

Relay::Relay(net::Connection& owner, net::UniqueFd library)
    : owner_(owner),
      socket_(owner, std::move(library), nullptr,
              {.on_bytes =
                   [this](std::string_view bytes) {
                     if (!failed_ && Receive(session_.get(), bytes) < 0) FailAll();
                     Flush();
                   },
               .on_unblocked = [this] { Flush(); },
               .on_end = [this] { FailAll(); }}),
      flusher_(owner.group().loop(), [this] { Flush(); }) {
  nghttp2_session* session = nullptr;
  nghttp2_session_client_new(&session, Hooks::NewTable().get(), this);
  session_.reset(session);
  nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, nullptr, 0);
}

bool Relay::usable() const {
  return !failed_ && nghttp2_session_check_request_allowed(session_.get()) != 0;
}

int32_t Relay::Start(FastStream& stream, std::string_view path) {
  const std::array headers = {
      StaticHeader(":method", "POST"), StaticHeader(":scheme", "http"),
      Header(":path", path),           StaticHeader(":authority", "penstock"),
      StaticHeader("te", "trailers"),  StaticHeader("content-type", "application/grpc")};
  const nghttp2_data_provider2 body = {.read_callback = &Hooks::ReadRequest};
  const int32_t id = nghttp2_submit_request2(session_.get(), nullptr, headers.data(),
                                             headers.size(), &body, nullptr);
  if (id > 0) calls_[id].stream = &stream;
  flusher_.StartAtEndOfTurn();
  return id;
}

void Relay::Send(int32_t id, std::string_view message) {
  Call& call = calls_.at(id);
  char* framed = call.request.Extend(kPrefixBytes + message.size());
  WritePrefix(message.size(), framed);
  message.copy(framed + kPrefixBytes, message.size());
  owner_.Recount(call.counted_bytes, call.request.capacity());
  nghttp2_session_resume_data(session_.get(), id);
  flusher_.StartAtEndOfTurn();
}

void Relay::EndRequest(int32_t id) {
  calls_.at(id).request_ended = true;
  nghttp2_session_resume_data(session_.get(), id);
  flusher_.StartAtEndOfTurn();
}

void Relay::Cancel(int32_t id) {
  Forget(id);
  nghttp2_submit_rst_stream(session_.get(), NGHTTP2_FLAG_NONE, id, NGHTTP2_CANCEL);
  flusher_.StartAtEndOfTurn();
}

void Relay::FailAll() {
  failed_ = true;
  while (!calls_.empty()) Complete(calls_.begin()->first);
}

Relay::Call* Relay::Find(int32_t id) {
  const auto found = calls_.find(id);
  return found == calls_.end() ? nullptr : &found->second;
}

void Relay::Complete(int32_t id) {
  const Call* call = Find(id);
  if (call == nullptr) return;
  call->stream->SendStatus(call->code, call->encoded_message);
  Forget(id);
}

void Relay::Forget(int32_t id) {
  owner_.Recount(calls_.at(id).counted_bytes, 0);
  calls_.erase(id);
}

void Relay::Flush() {
  if (failed_) return;
  if (!SendFrames(session_.get(), socket_, owner_.group().scratch().frames)) FailAll();
}

}  // namespace penstock::rpc
