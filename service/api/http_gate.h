#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "service/api/http_exchange.h"
#include "service/limiter/decision.h"
#include "service/limiter/limiter.h"

namespace penstock {

// Decides on HTTP requests by a policy, and answers as the end client should be answered. One
// thread owns it, and in the steady state it allocates nothing.
class HttpGate {
 public:
  explicit HttpGate(Limiter& limiter) : limiter_(limiter) {}

  // `exchange` is a proxy's question about the request that its headers describe. nginx takes only
  // 401 or 403 for a refusal and drops the body, so it gets a 403 with the rest in headers.
  enum class Proxy : uint8_t { kAny, kNginx };
  void ServeAuth(HttpExchange& exchange, std::string_view domain, Proxy proxy);

  // `exchange` is itself the request, as if it had been made to `path`.
  void ServeSandbox(HttpExchange& exchange, std::string_view domain, std::string_view path);

 private:
  struct Flight {
    HttpExchange* exchange = nullptr;
    Proxy proxy = Proxy::kAny;
    Decision decision;
  };

  void Decide(HttpExchange& exchange, std::string_view domain_name, PolicyRequest& request,
              Proxy proxy);
  void Answer(const Flight& flight);

  Limiter& limiter_;
  std::vector<std::unique_ptr<Flight>> flights_;
  std::vector<Flight*> idle_;
  std::string body_;
};

}  // namespace penstock
