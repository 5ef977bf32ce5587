// Plays an hour of made-up traffic through a real limiter on a manual clock, then serves the
// dashboard on a free loopback port until its standard input ends.

#include <chrono>
#include <cmath>
#include <iostream>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "service/dashboard/dashboard.h"
#include "service/net/http_server.h"
#include "service/net/listener.h"
#include "service/net/transport.h"
#include "tests/observe/observed_limiter.h"

namespace penstock {
namespace {

constexpr std::string_view kPolicy = R"(
domain: api
plans:
  free: {limit: 60/minute, burst: 120, burst_window: 10s}
  pro: {limit: 600/minute, burst: 1200, burst_window: 10s}
  business: {limit: 6000/minute, burst: 12000, burst_window: 10s}
default_plan: free
keys:
  demo-sync: {plan: pro, label: billing-sync}
  demo-shop: {plan: business, label: storefront}
  demo-app: {plan: pro, label: mobile-app}
  demo-reports: {plan: pro, label: reports}
rules:
  - {name: ip, per: [ip], limit: 10000/minute, count_refused: true}
  - {name: key, per: [key], limit: plan}
  - {name: exports, per: [key], when: {endpoint: /v1/exports}, limit: 60/minute}
  - {name: search, per: [key], when: {endpoint: /v1/search}, limit: 300/minute, shadow: true}
)";

struct Client {
  std::string_view key;
  std::string_view path;
  double calls_a_minute;
};

std::vector<Client> ClientsIn(int minute) {
  const bool runs_away = minute >= 36 && minute < 53;
  const double tide = 1 + (0.2 * std::sin(minute / 7.0));
  return {
      {.key = "demo-sync", .path = "/v1/invoices", .calls_a_minute = runs_away ? 1500 : 190 * tide},
      {.key = "demo-shop", .path = "/v1/links", .calls_a_minute = 520 * tide},
      {.key = "demo-app", .path = "/v1/search", .calls_a_minute = 290 * tide},
      {.key = "demo-reports", .path = "/v1/exports", .calls_a_minute = 105},
      {.key = "unlisted-1", .path = "/v1/links", .calls_a_minute = 70},
      {.key = "", .path = "/v1/links", .calls_a_minute = 40},
      {.key = "unlisted-2", .path = "/v1/links", .calls_a_minute = 12}};
}

void PlayAnHour(ObservedLimiter& observed) {
  std::mt19937 random(1);
  for (int minute = 0; minute < kHistoryMinutes; ++minute) {
    observed.NextMinute();
    for (int second = 0; second < 60; ++second) {
      if (second > 0) observed.clock.Advance(std::chrono::seconds(1));
      int host = 0;
      for (const Client& client : ClientsIn(minute)) {
        const std::string ip = absl::StrCat("203.0.113.", ++host);
        observed.Ask({.call = {.key = client.key, .ip = ip, .method = "GET", .path = client.path}},
                     std::poisson_distribution(client.calls_a_minute / 60)(random));
      }
    }
  }
}

void Run() {
  ObservedLimiter observed(kPolicy);
  PlayAnHour(observed);

  EventLoop loop;
  std::thread thread([&loop] { loop.Run(); });
  {
    constexpr std::string_view kAddress = "127.0.0.1:0";
    net::Transport transport({&loop});
    std::vector<HttpHandler> handlers;
    handlers.push_back(DashboardHandler(observed.telemetry, loop, kAddress));
    auto listener = net::Listener::Open(kAddress).value();
    const std::string address = listener->address();
    CHECK_OK(transport.Serve(
        std::move(listener), {},
        std::make_unique<net::HttpServer>(transport.threads(), std::move(handlers))));
    std::cout << "http://" << address << "/\n" << std::flush;
    std::cin.get();
  }
  loop.Stop();
  thread.join();
}

}  // namespace
}  // namespace penstock

int main() { penstock::Run(); }
