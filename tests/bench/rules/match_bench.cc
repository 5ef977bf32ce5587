// Prints the CPU time of loading and of matching, for small and large rule files,
// and the allocations that matching makes.

#include <array>
#include <cstdlib>
#include <ctime>
#include <new>
#include <random>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "service/base/clock.h"
#include "service/config/yaml/rule_file.h"
#include "service/rules/match/rule_set.h"

namespace {
size_t allocations = 0;
}  // namespace

void* operator new(size_t size) {
  ++allocations;
  return std::malloc(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

namespace penstock {
namespace {

constexpr size_t kCalls = 1 << 16;
constexpr int kRounds = 5;

// In `item` and `value`, $0 is the item's number, and $1 and $2 are its two bytes.
struct Shape {
  std::string_view name;
  std::string_view head;
  std::string_view item;
  std::string_view Call::* field;
  std::string_view value;
  size_t large = 10'000;
};

constexpr std::string_view kRules = "domain: d\nrules:\n- {name: key, per: [key], limit: 9/s}\n";
constexpr std::string_view kDescriptors = "domain: d\ndescriptors:\n";

constexpr std::array<Shape, 8> kShapes = {{
    {"keys",
     "domain: d\nplans: {p: 9/s}\ndefault_plan: p\nrules:\n- {name: key, per: [key], limit: plan}\n"
     "- {name: ip, per: [ip], limit: 9/s}\nkeys:\n",
     "  sk_live_0123456789_$0: {plan: p, workspace: w$1}\n", &Call::key, "sk_live_0123456789_$0",
     1'000'000},
    {"endpoint", kRules,
     "- {name: r$0, per: [ip], limit: 9/s, when: {endpoint: GET /v1/r$0/:id}}\n", &Call::path,
     "/v1/r$0/42?page=2"},
    {"attribute", kRules, "- {name: r$0, per: [ip], limit: 9/s, when: {tenant: t$0}}\n", nullptr,
     "t$0"},
    {"network", kRules, "- {name: r$0, per: [ip], limit: 9/s, when: {ip: 10.$1.$2.0/24}}\n",
     &Call::ip, "10.$1.$2.7"},
    {"query", kRules, "- {name: r$0, per: [ip], limit: 9/s, when: {query: {q: v$0}}}\n",
     &Call::path, "/v1/links?page=2&q=v$0"},
    {"exact", kDescriptors, "- {key: tenant, value: t$0, rate_limit: {unlimited: true}}\n", nullptr,
     "t$0"},
    {"prefix", kDescriptors, "- {key: tenant, value: t$0-*, rate_limit: {unlimited: true}}\n",
     nullptr, "t$0-west"},
    {"infix", kDescriptors, "- {key: tenant, value: /*/t$0/*, rate_limit: {unlimited: true}}\n",
     nullptr, "/v1/t$0/links"},
}};

double CpuSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

std::string Fill(std::string_view text, size_t number) {
  return absl::StrReplaceAll(text, {{"$0", absl::StrCat(number)},
                                    {"$1", absl::StrCat(number / 256)},
                                    {"$2", absl::StrCat(number % 256)}});
}

void Measure(const Shape& shape, size_t items) {
  RuleFile file = {.path = "bench", .text = std::string(shape.head)};
  for (size_t i = 0; i < items; ++i) file.text += Fill(shape.item, i);
  const double start = CpuSeconds();
  const auto rules = CompileRules({&file, 1});
  const double load = CpuSeconds() - start;
  CHECK_OK(rules.status());
  const Domain& domain = (*rules)->domains().front();

  std::mt19937 random(1);
  std::vector<std::string> values(kCalls);
  for (std::string& value : values) value = Fill(shape.value, random() % items);

  PolicyMatch match;
  double best = 1;
  for (int round = 0; round < kRounds; ++round) {
    allocations = 0;
    const double begin = CpuSeconds();
    for (const std::string& value : values) {
      const Attribute tenant = {"tenant", value};
      if (domain.descriptors) {
        CHECK(domain.descriptors->Match({&tenant, 1}).rule != nullptr);
        continue;
      }
      Call call = {"sk_live_0123456789", "192.0.2.1", "GET", "/v1/links", {&tenant, 1}};
      if (shape.field != nullptr) call.*shape.field = value;
      domain.policy->Match(call, Policy::Select::kMatching, nullptr, SystemClock(), match);
      CHECK_EQ(match.limits.size(), 2U);
    }
    best = std::min(best, (CpuSeconds() - begin) / kCalls);
  }
  absl::PrintF("%-10s %8d items  load %6.2f s  match %4.0f ns  allocations %d\n", shape.name, items,
               load, best * 1e9, allocations);
}

}  // namespace
}  // namespace penstock

int main() {
  for (const penstock::Shape& shape : penstock::kShapes) {
    penstock::Measure(shape, 10);
    penstock::Measure(shape, shape.large);
  }
}
