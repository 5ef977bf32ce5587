// The limiter alone, with no transport: one thread against two, on spread keys.

#include <algorithm>
#include <chrono>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "service/limiter/limiter.h"
#include "service/store/memory_store.h"

namespace penstock {
namespace {

constexpr int kKeys = 100'000;
constexpr int kCallsPerThread = 2'000'000;
constexpr int kRounds = 7;

constexpr const char* kPolicy = R"(
domain: bench
rules:
  - {name: key, per: [key], limit: 100000/year}
  - {name: ip, per: [ip], limit: 200000/year}
)";

struct Customer {
  std::string key;
  std::string ip;
};

void MakeCalls(Store& store, const Config& config, const std::vector<Customer>& customers) {
  Limiter limiter(store, SystemClock(), nullptr, config, {});
  const Domain& domain = config.rules->domains().front();
  std::minstd_rand random(std::random_device{}());
  Decision decision;
  for (int i = 0; i < kCallsPerThread; ++i) {
    const Customer& customer = customers[random() % customers.size()];
    CHECK_OK(limiter.Prepare(domain, {.call = {.key = customer.key, .ip = customer.ip}}, decision));
    limiter.Decide(decision, [] {});
    CHECK(decision.admitted() && decision.rules.size() == 2);
  }
}

double DecisionsPerSecond(int threads, Store& store, const Config& config,
                          const std::vector<Customer>& customers) {
  const auto began = std::chrono::steady_clock::now();
  {
    std::vector<std::jthread> running(threads);
    for (std::jthread& thread : running) {
      thread = std::jthread([&] { MakeCalls(store, config, customers); });
    }
  }
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
  return threads * kCallsPerThread / took.count();
}

void Print(std::string_view name, std::vector<double> runs) {
  std::ranges::sort(runs);
  absl::PrintF("| %s | %.2f (%.2f to %.2f) |\n", name, runs[runs.size() / 2], runs.front(),
               runs.back());
}

void Run() {
  const std::vector<RuleFile> files = {{.path = "bench.yaml", .text = kPolicy}};
  const Config config = {.rules = CompileRules(files).value()};
  std::vector<Customer> customers;
  customers.reserve(kKeys);
  for (int i = 0; i < kKeys; ++i) {
    customers.push_back({.key = absl::StrCat("key-", i),
                         .ip = absl::StrCat("10.", i >> 16, ".", (i >> 8) & 255, ".", i & 255)});
  }
  MemoryStore store(SystemClock(), size_t{224} << 20);
  MakeCalls(store, config, customers);

  std::vector<double> one;
  std::vector<double> two;
  std::vector<double> ratios;
  for (int round = 0; round < kRounds; ++round) {
    one.push_back(DecisionsPerSecond(1, store, config, customers) / 1e6);
    two.push_back(DecisionsPerSecond(2, store, config, customers) / 1e6);
    ratios.push_back(two.back() / one.back());
  }
  absl::PrintF("| Limiter alone | Median (range) |\n| --- | --- |\n");
  Print("One thread, million decisions a second", one);
  Print("Two threads", two);
  Print("Ratio", ratios);
}

}  // namespace
}  // namespace penstock

int main() { penstock::Run(); }
