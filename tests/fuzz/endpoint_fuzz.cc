// Whatever an end client can put in a call: its path, method, key, address and one more header, a
// line each. Envoy admits the request if the RPC fails or the reply cannot be read.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "envoy/service/ratelimit/v3/rls.pb.h"
#include "service/api/envoy_service.h"
#include "service/base/clock.h"
#include "service/config/yaml/rule_file.h"
#include "service/store/memory/memory_store.h"
#include "tests/api/recorded_call.h"

namespace penstock {
namespace {

using EnvoyRequest = envoy::service::ratelimit::v3::RateLimitRequest;
using EnvoyResponse = envoy::service::ratelimit::v3::RateLimitResponse;

constexpr std::array<std::string_view, 5> kEntries = {"path", "method", "key", "remote_address",
                                                      "tenant"};

// In both files, `all` refuses every second call.
constexpr const char* kPolicy = R"(
domain: policy
ignore_path_case: true
keys: {listed: {label: Listed, workspace: acme}}
rules:
  - {name: all, per: [], limit: 1/day}
  - {name: each, per: [key, ip, endpoint, method, tenant], limit: 9/day}
  - name: links
    per: [workspace, endpoint]
    limit: 9/day
    when: {endpoint: ["GET /v1/links/{id}", "/v1/*.json", "POST /v1/a*b/*"]}
    unless: {query: {page: [1, 2]}, ip: [10.0.0.0/8, "2001:db8::/32"]}
  - {name: search, per: [ip], limit: 9/day, when: {query: {q: "*"}, tenant: [a, b]}}
)";

constexpr const char* kDescriptors = R"(
domain: descriptors
headers: true
descriptors:
  - {key: all, rate_limit: {unit: day, requests_per_unit: 1}}
  - {key: path, value: "/v1/*/x*", detailed_metric: true, rate_limit: {unit: day, requests_per_unit: 9}}
  - {key: key, value_to_metric: true, rate_limit: {unit: day, requests_per_unit: 9}}
)";

const Config& Rules() {
  static const auto* const config = new Config{
      .rules = CompileRules(std::vector<RuleFile>{{"a", kPolicy}, {"b", kDescriptors}}).value()};
  return *config;
}

void AddDescriptor(std::string_view name, std::string_view value, EnvoyRequest& request) {
  auto& entry = *request.add_descriptors()->add_entries();
  entry.set_key(name);
  entry.set_value(value);
}

void Ask(UnaryMethod& method, const EnvoyRequest& request, EnvoyResponse::Code verdict) {
  const std::string bytes = request.SerializeAsString();
  RecordedCall call;
  call.bytes = bytes;
  method.handler(call);
  EnvoyResponse response;
  CHECK(call.result.ok() && response.ParseFromString(*call.result));
  CHECK(response.overall_code() == verdict);
  for (const auto& header : response.response_headers_to_add()) {
    CHECK(std::ranges::all_of(header.value(), absl::ascii_isgraph));
  }
}

void Check(std::string_view input) {
  EnvoyRequest request;
  AddDescriptor("all", "", request);
  const std::vector<std::string_view> lines =
      absl::StrSplit(input, absl::MaxSplits('\n', kEntries.size() - 1));
  for (size_t i = 0; i < lines.size(); ++i) AddDescriptor(kEntries.at(i), lines[i], request);

  const ManualClock clock;
  MemoryStore store(clock, size_t{1} << 20);
  Limiter limiter(store, clock, nullptr, Rules(), {});
  UnaryMethod method = EnvoyMethod(limiter, {.dynamic_metadata = true});
  for (const Domain& domain : Rules().rules->domains()) {
    request.set_domain(domain.name);
    Ask(method, request, EnvoyResponse::OK);
    Ask(method, request, EnvoyResponse::OVER_LIMIT);
  }
}

}  // namespace
}  // namespace penstock

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  penstock::Check(std::string(data, data + size));
  return 0;
}
