#include "service/net/http_connection.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "service/net/listener.h"

namespace penstock::net {
namespace {

// The most that an idle connection keeps of each buffer.
constexpr size_t kKeptBytes = 4096;

// Returns the end of the status line. Clients go by the number, so other statuses need no words.
std::string_view ReasonPhrase(int status) {
  switch (status) {
    case 200:
      return "OK";
    case 400:
      return "Bad Request";
    case 403:
      return "Forbidden";
    case 404:
      return "Not Found";
    case 413:
      return "Content Too Large";
    case 429:
      return "Too Many Requests";
    default:
      return "Error";
  }
}

std::string_view HttpDate() {
  thread_local std::time_t formatted_at = 0;
  thread_local std::string date;
  const std::time_t now = std::time(nullptr);
  if (std::exchange(formatted_at, now) != now) {
    date = absl::FormatTime("%a, %d %b %Y %H:%M:%S GMT", absl::FromTimeT(now), absl::UTCTimeZone());
  }
  return date;
}

// Drops a header with a line break, which would start another header.
void AppendHeader(std::string& out, std::string_view name, std::string_view value) {
  const auto is_break = [](char c) { return c == '\r' || c == '\n'; };
  if (std::ranges::any_of(name, is_break) || std::ranges::any_of(value, is_break)) return;
  absl::StrAppend(&out, name, ": ", value, "\r\n");
}

void ShrinkIfEmpty(std::string& buffer) {
  if (buffer.empty() && buffer.capacity() > kKeptBytes) buffer.shrink_to_fit();
}

}  // namespace

HttpConnection::HttpConnection(ConnectionGroup& group, Accepted accepted, HttpHandler& handler)
    : Connection(group, std::move(accepted.registration)),
      handler_(handler),
      peer_(PeerAddress(accepted.fd)),
      socket_(*this, std::move(accepted.fd), std::move(accepted.tls),
              {.on_bytes = [this](std::string_view bytes) { OnBytes(bytes); },
               .on_unblocked = [this] { resumer_.StartAtEndOfTurn(); },
               .on_end = [this] { OnEnd(); }}),
      parser_(group.limits()),
      resumer_(group.loop(), [this] {
        if (closed()) return;
        socket_.SetReading(true);
        ServeRequests(unparsed_);
      }) {}

void HttpConnection::OnBytes(std::string_view bytes) {
  if (IsIdle()) since_ = SteadyClock::now();
  ServeRequests(unparsed_.empty() ? bytes : unparsed_.append(bytes));
}

// A peer may close its sending side and still wait for its responses.
void HttpConnection::OnEnd() {
  peer_ended_ = true;
  if (socket_.finishing() || (!answering_ && !resumer_.pending())) Close();
}

// `bytes` is `unparsed_`, or new bytes while that is empty.
void HttpConnection::ServeRequests(std::string_view bytes) {
  using enum HttpParser::Result;
  while (!bytes.empty() && !closed() && !socket_.finishing()) {
    if (answering_ || socket_.blocked()) {
      // A peer that takes no responses gets no more requests read.
      socket_.SetReading(false);
      break;
    }
    const HttpParser::Result parsed = parser_.Parse(bytes);
    if (parsed == kAwaitsContinue) socket_.Write("HTTP/1.1 100 Continue\r\n\r\n");
    if (parsed == kAwaitsContinue || parsed == kIncomplete) break;
    ServeRequest(parsed);
  }
  if (bytes.empty() || socket_.finishing()) {
    unparsed_.clear();
    ShrinkIfEmpty(unparsed_);
  } else {
    unparsed_.assign(bytes);
  }
  RecountBuffers();
  if (peer_ended_ && !answering_) Close();
}

void HttpConnection::ServeRequest(HttpParser::Result parsed) {
  using enum HttpParser::Result;
  answering_ = true;
  in_handler_ = true;
  Pin();
  if (parsed == kComplete) {
    if (!parser_.keep_alive()) last_request_ = true;
    handler_(*this);
  } else if (parsed == kHeadersTooLarge) {
    group().counters().Hit(Bound::kHeaderBytes);
    RefuseAndClose(400, "The request's headers are too large.\n");
  } else if (parsed == kBodyTooLarge) {
    group().counters().Hit(Bound::kHttpBodyBytes);
    RefuseAndClose(413, "The request's body is too large.\n");
  } else {
    RefuseAndClose(400, "The request is malformed, or it is unclear where it ends.\n");
  }
  in_handler_ = false;
  if (!answering_) parser_.Reset();
}

void HttpConnection::RefuseAndClose(int status, std::string_view text) {
  last_request_ = true;
  Respond({.status = status, .content_type = "text/plain", .body = text}, Micros::zero());
}

void HttpConnection::Respond(const HttpResponse& response, Micros hold) {
  Unpin();
  if (closed()) return;
  absl::StrAppend(&response_, parser_.is_http_1_0() ? "HTTP/1.0 " : "HTTP/1.1 ", response.status,
                  " ", ReasonPhrase(response.status), "\r\nDate: ", HttpDate(),
                  "\r\nContent-Length: ", response.body.size(), "\r\n");
  if (!response.content_type.empty())
    AppendHeader(response_, "Content-Type", response.content_type);
  for (const HttpHeader& header : response.headers) {
    AppendHeader(response_, header.name, header.value);
  }
  absl::StrAppend(&response_, "\r\n", parser_.method() == "HEAD" ? "" : response.body);
  if (hold <= Micros::zero()) {
    SendResponse();
    return;
  }
  RecountBuffers();
  held_.emplace(group(), hold, [this] {
    held_.reset();
    SendResponse();
  });
}

void HttpConnection::SendResponse() {
  // This header is added last, because the server may have begun to stop during a hold.
  if (last_request_ || parser_.is_http_1_0()) {
    response_.insert(response_.find('\n') + 1,
                     last_request_ ? "Connection: close\r\n" : "Connection: keep-alive\r\n");
  }
  socket_.Write(response_);
  response_.clear();
  ShrinkIfEmpty(response_);
  answering_ = false;
  since_ = SteadyClock::now();
  if (last_request_) socket_.Finish();
  // The handler may still be using the request.
  if (in_handler_) return;
  parser_.Reset();
  RecountBuffers();
  if (!unparsed_.empty() || peer_ended_) resumer_.StartAtEndOfTurn();
}

void HttpConnection::RecountBuffers() {
  Recount(counted_bytes_, unparsed_.size() + parser_.buffered_bytes() + response_.size());
}

bool HttpConnection::IsIdle() const {
  return !answering_ && unparsed_.empty() && parser_.buffered_bytes() == 0;
}

void HttpConnection::Drain() {
  last_request_ = true;
  if (IsIdle() && !socket_.blocked() && !socket_.finishing()) Close();
}

void HttpConnection::Sweep(SteadyTime now) {
  socket_.Sweep(now);
  if (answering_ || socket_.finishing()) return;
  const TransportLimits& limits = group().limits();
  if (!IsIdle()) {
    if (now - since_ > limits.slow_peer) CloseFor(Bound::kSlowPeer);
  } else if (socket_.has_received() && now - since_ > limits.idle) {
    CloseFor(Bound::kIdle);
  }
}

}  // namespace penstock::net
