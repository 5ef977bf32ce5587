#include "tests/api/sidecar.h"

#include "absl/log/check.h"
#include "google/protobuf/text_format.h"
#include "service/api/native_service.h"
#include "service/config/yaml/rule_file.h"
#include "tests/api/recorded_call.h"

namespace penstock {
namespace {

Config ConfigOf(const std::string& rules) {
  const std::vector<RuleFile> files = {
      {.path = "rules.yaml",
       .text = rules.starts_with("domain") ? rules : "domain: api\n" + rules}};
  const auto compiled = CompileRules(files);
  CHECK_OK(compiled.status());
  return {.rules = *compiled};
}

}  // namespace

Sidecar::Sidecar(const std::string& rules, EnvoyOptions envoy, Limiter::Options options)
    : limiter_(store_, clock, this, ConfigOf(rules), options), methods_(NativeMethods(limiter_)) {
  methods_.push_back(
      {.path = "/Envoy", .handler = EnvoyMethod(limiter_, std::move(envoy)).handler});
}

void Sidecar::Reload(const std::string& rules) { limiter_.SetConfig(ConfigOf(rules)); }

void Sidecar::SetOverride(std::string_view key, const Override& change) {
  auto overrides = std::make_shared<Overrides>();
  (*overrides)["api"][Digest::Of(key)] = change;
  limiter_.SetConfig({.rules = limiter_.config().rules, .overrides = std::move(overrides)});
}

Sidecar& Sidecar::At(Micros since_start) {
  clock.Advance(ManualClock::kDefaultStart + since_start - clock.Now().steady);
  return *this;
}

absl::StatusOr<std::string> Sidecar::Invoke(std::string_view method, const std::string& bytes) {
  RecordedCall call;
  call.bytes = bytes;
  call.longest_hold = max_hold;
  for (UnaryMethod& each : methods_) {
    if (each.path.substr(each.path.rfind('/') + 1) == method) each.handler(call);
  }
  hold = call.hold;
  return call.result;
}

std::string Sidecar::Serialise(const std::string& text, google::protobuf::Message& request) {
  CHECK(google::protobuf::TextFormat::ParseFromString(text, &request));
  return request.SerializeAsString();
}

v1::ShouldRateLimitResponse Sidecar::Check(const std::string& text) {
  return Try<v1::ShouldRateLimitResponse, v1::ShouldRateLimitRequest>("ShouldRateLimit", text)
      .value();
}

int Sidecar::Passes(int count, const std::string& text) {
  int passed = 0;
  for (int i = 0; i < count; ++i) passed += Check(text).verdict() == v1::VERDICT_ALLOW ? 1 : 0;
  return passed;
}

bool Sidecar::Release(const std::string& lease_id) {
  return Try<v1::ReleaseResponse, v1::ReleaseRequest>("Release", "lease_id: '" + lease_id + "'")
      .value()
      .released();
}

EnvoyResponse Sidecar::Envoy(const EnvoyRequest& request) {
  EnvoyResponse response;
  EXPECT_TRUE(response.ParseFromString(Invoke("Envoy", request.SerializeAsString()).value()));
  EXPECT_EQ(response.statuses_size(), request.descriptors_size());
  return response;
}

EnvoyResponse Sidecar::Envoy(const Entries& entries, const std::string& fields) {
  return Envoy(RequestOf({{entries, fields}}));
}

EnvoyRequest RequestOf(const std::vector<std::pair<Entries, std::string>>& descriptors) {
  EnvoyRequest request;
  request.set_domain("api");
  for (const auto& [entries, fields] : descriptors) {
    auto& descriptor = *request.add_descriptors();
    CHECK(google::protobuf::TextFormat::ParseFromString(fields, &descriptor));
    for (const auto& [key, value] : entries) {
      auto& entry = *descriptor.add_entries();
      entry.set_key(key);
      entry.set_value(value);
    }
  }
  return request;
}

std::map<std::string, std::string> HeadersOf(const EnvoyResponse& response) {
  std::map<std::string, std::string> headers;
  for (const auto& header : response.response_headers_to_add()) {
    EXPECT_TRUE(headers.emplace(header.key(), header.value()).second);
  }
  return headers;
}

}  // namespace penstock
