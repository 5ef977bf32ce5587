#pragma once

#include <span>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "service/base/time.h"

namespace penstock {

struct HttpHeader {
  std::string_view name;
  std::string_view value;
};

struct HttpResponse {
  int status = 200;
  // Empty for none.
  std::string_view content_type;
  std::span<const HttpHeader> headers;
  std::string_view body;
};

// One HTTP request, as its handler sees it. The handler ends it with exactly one
// Respond, on the thread that it was called on, at once or later. Until then the
// exchange stays valid, even if its peer has gone, but the views that it gives
// are valid only until the handler returns.
class HttpExchange {
 public:
  virtual std::string_view method() const = 0;
  // The path and query, as sent.
  virtual std::string_view target() const = 0;
  // The value of each header of that name, in any letter case, in order.
  virtual absl::InlinedVector<std::string_view, 1> headers(std::string_view name) const = 0;
  virtual std::string_view body() const = 0;
  // The peer's IP address. Empty on a Unix socket.
  virtual std::string_view peer() const = 0;
  // Whether the peer uses TLS, with a certificate from the authority that this port trusts.
  virtual bool has_client_certificate() const = 0;

  // The longest that the response can be held. Zero while the transport holds
  // as many as it can.
  virtual Micros max_hold() const = 0;

  // Copies `response` now, and sends it after `hold`.
  virtual void Respond(const HttpResponse& response, Micros hold) = 0;

 protected:
  ~HttpExchange() = default;
};

using HttpHandler = absl::AnyInvocable<void(HttpExchange&)>;

}  // namespace penstock
