#include "service/transport/http_connection.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace penstock::transport {
namespace {

constexpr int kTooManyRequests = 429;

// evhttp wants C strings. Most fit here without an allocation.
class CString {
 public:
  explicit CString(std::string_view text) : bytes_(text.begin(), text.end()) {
    bytes_.push_back('\0');
  }
  const char* get() const { return bytes_.data(); }

 private:
  absl::InlinedVector<char, 64> bytes_;
};

// evhttp drops a header whose text would start another.
void AddHeader(evhttp_request* request, std::string_view name, std::string_view value) {
  evhttp_add_header(evhttp_request_get_output_headers(request), CString(name).get(),
                    CString(value).get());
}

}  // namespace

HttpConnection::HttpConnection(Worker& worker, Balancer::Seat seat, OnDestroy on_destroy)
    : Connection(worker, std::move(seat)),
      on_destroy_(std::move(on_destroy)),
      buffers_(bufferevent_socket_new(worker.loop().base(), -1, 0)),
      input_watch_(evbuffer_add_cb(bufferevent_get_input(buffers_), &OnInput, this)),
      output_watch_(evbuffer_add_cb(bufferevent_get_output(buffers_), &OnOutput, this)),
      attacher_(worker.loop(), [this] { Attach(); }) {
  bufferevent_incref(buffers_);
  attacher_.StartAtEndOfTurn();
}

HttpConnection::~HttpConnection() {
  evbuffer_remove_cb_entry(bufferevent_get_input(buffers_), input_watch_);
  evbuffer_remove_cb_entry(bufferevent_get_output(buffers_), output_watch_);
  if (attacher_.pending()) Attach();
  if (connection_ != nullptr) evhttp_connection_free(connection_);
  bufferevent_decref(buffers_);
  on_destroy_(buffers_);
}

// evhttp announces no new connection, but makes it the argument of its buffers'
// callbacks.
void HttpConnection::Attach() {
  void* argument = nullptr;
  bufferevent_getcb(buffers_, nullptr, nullptr, nullptr, &argument);
  connection_ = static_cast<evhttp_connection*>(argument);
  if (connection_ == nullptr) {
    Close();
    return;
  }
  evhttp_connection_set_closecb(
      connection_,
      [](evhttp_connection*, void* argument) {
        auto* self = static_cast<HttpConnection*>(argument);
        self->connection_ = nullptr;
        self->Close();
      },
      this);
  if (evhttp_connection_get_addr(connection_)->sa_family != AF_UNIX) {
    char* address = nullptr;
    uint16_t port = 0;
    evhttp_connection_get_peer(connection_, &address, &port);
    peer_ = address;
  }
}

void HttpConnection::OnInput(evbuffer* /*input*/, const evbuffer_cb_info* change, void* self) {
  if (change->n_added == 0) return;
  HttpConnection& connection = *static_cast<HttpConnection*>(self);
  if (connection.received_bytes_ == 0 && !connection.sending()) {
    connection.since_ = SteadyClock::now();
  }
  connection.received_bytes_ += change->n_added;
  connection.RecountBuffers();
}

// evhttp refuses a request that is too large without telling us, so we look at
// the status line of whatever it writes by itself.
void HttpConnection::OnOutput(evbuffer* output, const evbuffer_cb_info* change, void* self) {
  HttpConnection& connection = *static_cast<HttpConnection*>(self);
  connection.RecountBuffers();
  if (change->n_added == 0 || change->orig_size != 0) return;
  const std::string_view line(reinterpret_cast<char*>(evbuffer_pullup(output, -1)),
                              change->n_added);
  Worker& worker = connection.worker();
  if (absl::StrContains(line, " 413 ")) {
    worker.counters().Hit(Bound::kHttpBodyBytes);
  } else if (absl::StrContains(line, " 400 ") &&
             connection.received_bytes_ > worker.limits().header_bytes) {
    worker.counters().Hit(Bound::kHeaderBytes);
  }
}

void HttpConnection::Serve(evhttp_request* request, HttpHandler& handler) {
  if (closed()) return;
  // With no I/O, evhttp has no cause to free the request under the handler.
  bufferevent_disable(buffers_, EV_WRITE);
  request_ = request;
  served_any_ = true;
  Pin();
  if (HasClearFraming()) {
    handler(*this);
    return;
  }
  last_request_ = true;
  Respond({.status = HTTP_BADREQUEST,
           .content_type = "text/plain",
           .body = "The request's body is ambiguous, or not allowed with its method.\n"},
          Micros::zero());
}

// Where evhttp might disagree with a proxy about the end of a request, the rest
// could pass for another request.
bool HttpConnection::HasClearFraming() const {
  const auto lengths = headers("Content-Length");
  const auto encodings = headers("Transfer-Encoding");
  if (lengths.size() + encodings.size() > 1) return false;
  if (encodings.empty() && (lengths.empty() || lengths[0] == "0")) return true;
  const std::string_view name = method();
  const bool body_is_read = name != "HEAD" && name != "TRACE" && name != "OTHER";
  return body_is_read && (encodings.empty() || absl::EqualsIgnoreCase(encodings[0], "chunked"));
}

std::string_view HttpConnection::method() const {
  static constexpr auto kNames = std::to_array<std::pair<evhttp_cmd_type, std::string_view>>({
      {EVHTTP_REQ_GET, "GET"},
      {EVHTTP_REQ_POST, "POST"},
      {EVHTTP_REQ_HEAD, "HEAD"},
      {EVHTTP_REQ_PUT, "PUT"},
      {EVHTTP_REQ_DELETE, "DELETE"},
      {EVHTTP_REQ_OPTIONS, "OPTIONS"},
      {EVHTTP_REQ_TRACE, "TRACE"},
      {EVHTTP_REQ_CONNECT, "CONNECT"},
      {EVHTTP_REQ_PATCH, "PATCH"},
  });
  // An unknown method's number lies outside the enum.
  const unsigned type = evhttp_request_get_command(request_);
  for (const auto& [known, name] : kNames) {
    if (type == known) return name;
  }
  return "OTHER";
}

std::string_view HttpConnection::target() const { return evhttp_request_get_uri(request_); }

absl::InlinedVector<std::string_view, 1> HttpConnection::headers(std::string_view name) const {
  absl::InlinedVector<std::string_view, 1> values;
  for (const evkeyval* header = evhttp_request_get_input_headers(request_)->tqh_first;
       header != nullptr; header = header->next.tqe_next) {
    if (absl::EqualsIgnoreCase(header->key, name)) values.emplace_back(header->value);
  }
  return values;
}

std::string_view HttpConnection::body() const {
  evbuffer* body = evhttp_request_get_input_buffer(request_);
  return {reinterpret_cast<const char*>(evbuffer_pullup(body, -1)), evbuffer_get_length(body)};
}

void HttpConnection::Respond(const HttpResponse& response, Micros hold) {
  Unpin();
  if (closed()) return;
  if (!response.content_type.empty()) AddHeader(request_, "Content-Type", response.content_type);
  for (const HttpHeader& header : response.headers) AddHeader(request_, header.name, header.value);
  if (evhttp_request_get_command(request_) == EVHTTP_REQ_HEAD) {
    AddHeader(request_, "Content-Length", absl::StrCat(response.body.size()));
  } else if (!response.body.empty()) {
    evbuffer_add(evhttp_request_get_output_buffer(request_), response.body.data(),
                 response.body.size());
  }
  if (hold <= Micros::zero()) {
    Send(response.status);
    return;
  }
  held_.emplace(worker(), hold, [this, status = response.status] {
    held_.reset();
    Send(status);
  });
}

void HttpConnection::Send(int status) {
  if (last_request_) AddHeader(request_, "Connection", "close");
  evbuffer* output = bufferevent_get_output(buffers_);
  evbuffer_cb_clear_flags(output, output_watch_, EVBUFFER_CB_ENABLED);
  evhttp_send_reply(std::exchange(request_, nullptr), status,
                    status == kTooManyRequests ? "Too Many Requests" : nullptr, nullptr);
  evbuffer_cb_set_flags(output, output_watch_, EVBUFFER_CB_ENABLED);
  // Writes in this turn, without first asking epoll whether there is room.
  event_base_active_by_fd(worker().loop().base(), bufferevent_getfd(buffers_), EV_WRITE);

  since_ = SteadyClock::now();
  received_bytes_ = evbuffer_get_length(bufferevent_get_input(buffers_));
  RecountBuffers();
}

void HttpConnection::RecountBuffers() {
  Recount(counted_bytes_, received_bytes_ + evbuffer_get_length(bufferevent_get_output(buffers_)));
}

bool HttpConnection::sending() const {
  return evbuffer_get_length(bufferevent_get_output(buffers_)) > 0;
}

void HttpConnection::Drain() {
  last_request_ = true;
  if (request_ == nullptr && received_bytes_ == 0 && !sending()) Close();
}

void HttpConnection::Sweep(SteadyTime now) {
  if (request_ != nullptr) return;
  const TransportLimits& limits = worker().limits();
  if (!served_any_ || received_bytes_ > 0 || sending()) {
    if (now - since_ > limits.slow_peer) CloseFor(Bound::kSlowPeer);
  } else if (now - since_ > limits.idle) {
    CloseFor(Bound::kIdle);
  }
}

}  // namespace penstock::transport
