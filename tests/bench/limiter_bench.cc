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
#include "service/config/yaml/rule_file.h"
#include "service/limiter/limiter.h"
#include "service/store/memory/memory_store.h"
#include "service/store/memory/prefetching_store.h"

namespace penstock {
namespace {

constexpr int kKeys = 100'000;
// Many short rounds, so that the machine's speed drifts little within one.
constexpr int kCallsPerThread = 160'000;
constexpr int kRounds = 101;

constexpr const char* kPolicy = R"(
domain: bench
rules:
  - {name: key, per: [key], limit: 100000/year, algorithm: token_bucket}
  - {name: ip, per: [ip], limit: 200000/year, algorithm: token_bucket}
)";

struct Customer {
  std::string key;
  std::string ip;
};

// As a worker does on a busy connection, it decides a read's worth of calls together.
void MakeCalls(MemoryStore& memory, const Config& config, const std::vector<Customer>& customers) {
  EventLoop loop;
  PrefetchingStore store(loop, memory);
  Limiter limiter(store, SystemClock(), nullptr, config, {});
  const Domain& domain = config.rules->domains().front();
  std::minstd_rand random(std::random_device{}());
  int admitted = 0;
  for (int i = 0; i < kCallsPerThread; ++i) {
    const Customer& customer = customers[random() % customers.size()];
    ChargesBatch& batch = limiter.NewBatch();
    CHECK_OK(limiter.matcher().Match(domain, {.call = {.key = customer.key, .ip = customer.ip}},
                                     batch.Add()));
    limiter.Decide(batch, [&](const absl::Status&, std::span<const Decision> decisions) {
      admitted += decisions.front().admitted() && decisions.front().size() == 2;
    });
  }
  CHECK_EQ(admitted, kCallsPerThread);
}

// One thread for each store.
double DecisionsPerSecond(const std::vector<MemoryStore*>& stores, const Config& config,
                          const std::vector<Customer>& customers) {
  const auto began = std::chrono::steady_clock::now();
  {
    std::vector<std::jthread> running;
    running.reserve(stores.size());
    for (MemoryStore* store : stores)
      running.emplace_back([&, store] { MakeCalls(*store, config, customers); });
  }
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
  return static_cast<double>(stores.size()) * kCallsPerThread / took.count();
}

void Print(std::string_view name, std::vector<double> runs) {
  std::ranges::sort(runs);
  absl::PrintF("| %s | %.2f (%.2f to %.2f) |\n", name, runs[runs.size() / 2], runs[runs.size() / 4],
               runs[runs.size() * 3 / 4]);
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
  constexpr size_t kDefaultBytes = size_t{224} << 20;
  MemoryStore store(SystemClock(), kDefaultBytes);
  MemoryStore other(SystemClock(), kDefaultBytes);
  for (int warming = 0; warming < 5; ++warming)
    DecisionsPerSecond({&store, &other}, config, customers);

  std::vector<double> alone;
  std::vector<double> sharing;
  std::vector<double> apart;
  for (int round = 0; round < kRounds; ++round) {
    const double one = DecisionsPerSecond({&store}, config, customers);
    alone.push_back(one / 1e6);
    sharing.push_back(DecisionsPerSecond({&store, &store}, config, customers) / one);
    apart.push_back(DecisionsPerSecond({&store, &other}, config, customers) / one);
  }
  absl::PrintF("| Limiter alone | Median (quartiles) |\n| --- | --- |\n");
  Print("One thread, million decisions a second", alone);
  Print("Two threads against one", sharing);
  Print("Two threads that share nothing, against one: the machine's ceiling", apart);
}

}  // namespace
}  // namespace penstock

int main() { penstock::Run(); }
