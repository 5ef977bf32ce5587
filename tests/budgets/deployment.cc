#include "tests/budgets/deployment.h"

#include <algorithm>
#include <deque>

#include "absl/log/check.h"
#include "google/protobuf/text_format.h"
#include "service/api/envoy_service.h"
#include "service/api/native_service.h"
#include "service/config/yaml/rule_file.h"
#include "service/store/memory/memory_store.h"
#include "service/store/redis/redis_store.h"
#include "tests/api/recorded_call.h"
#include "tests/store/redis/valkey.h"

namespace penstock {
namespace {

template <typename Request>
std::string BytesOf(const std::string& text) {
  Request request;
  CHECK(google::protobuf::TextFormat::ParseFromString(text, &request));
  return request.SerializeAsString();
}

template <typename Response>
Response Parsed(const absl::StatusOr<std::string>& bytes) {
  CHECK_OK(bytes.status());
  Response response;
  CHECK(response.ParseFromString(*bytes));
  return response;
}

}  // namespace

absl::StatusOr<Config> PolicyOf(const std::string& rules) {
  const std::vector<RuleFile> files = {{.path = "rules.yaml", .text = "domain: api\n" + rules}};
  const auto compiled = CompileRules(files);
  if (!compiled.ok()) return compiled.status();
  return Config{.rules = *compiled};
}

struct Deployment::Instance {
  Instance(EventLoop& loop, const Clock& clock, const std::string& url, const Config& config,
           const Limiter::Options& options)
      : memory(clock, size_t{4} << 20),
        fleet(memory, clock, std::chrono::seconds(30)),
        shared(url.empty()
                   ? nullptr
                   : std::make_unique<RedisStore>(loop, PatientConfig(url), fleet,
                                                  RedisStore::Options{.use_own_clock = true})),
        limiter(shared != nullptr ? static_cast<Store&>(*shared) : memory, clock, nullptr, config,
                options),
        methods(NativeMethods(limiter)) {
    methods.push_back({.path = "/Envoy", .handler = EnvoyMethod(limiter, {}).handler});
  }

  MemoryStore memory;
  Fleet fleet;
  std::unique_ptr<RedisStore> shared;
  Limiter limiter;
  std::vector<UnaryMethod> methods;
};

Deployment::Deployment() = default;

Deployment::~Deployment() {
  for (const auto& instance : instances_) {
    EXPECT_EQ(instance->fleet.health().counts().repairs, 0) << "a reply looked like a loss of data";
    EXPECT_EQ(instance->fleet.health().counts().decided_alone, 0);
  }
}

void Deployment::Load(const std::string& rules, Limiter::Options options) {
  const Config config = PolicyOf(rules).value();
  for (const auto& instance : instances_) instance->limiter.SetConfig(config);
  if (!instances_.empty()) return;
  std::string url;
  if (GetParam() == Where::kValkey) url = EmptyValkey().url();
  if (GetParam() == Where::kCluster) url = EmptyCluster().url();
  for (int i = url.empty() ? 1 : 3; i > 0; --i) {
    instances_.push_back(std::make_unique<Instance>(loop_, clock_, url, config, options));
  }
}

std::vector<absl::StatusOr<std::string>> Deployment::Invoke(std::string_view method,
                                                            const std::string& bytes, int count) {
  std::deque<RecordedCall> calls(count);
  for (RecordedCall& call : calls) {
    call.bytes = bytes;
    for (UnaryMethod& each : instances_[next_++ % instances_.size()]->methods) {
      if (each.path.substr(each.path.rfind('/') + 1) == method) each.handler(call);
    }
  }
  const auto is_pending = [](const RecordedCall& call) {
    return absl::IsUnknown(call.result.status());
  };
  if (std::ranges::any_of(calls, is_pending)) {
    RunUntil(loop_, [&] { return std::ranges::none_of(calls, is_pending); });
  }
  std::vector<absl::StatusOr<std::string>> results;
  results.reserve(calls.size());
  for (const RecordedCall& call : calls) results.push_back(call.result);
  return results;
}

v1::ShouldRateLimitResponse Deployment::Check(const std::string& text) {
  return CheckAtOnce(1, text).front();
}

absl::Status Deployment::StatusOfCheck(const std::string& text) {
  return Invoke("ShouldRateLimit", BytesOf<v1::ShouldRateLimitRequest>(text)).front().status();
}

std::vector<v1::ShouldRateLimitResponse> Deployment::CheckAtOnce(int count,
                                                                 const std::string& text) {
  std::vector<v1::ShouldRateLimitResponse> answers;
  for (const auto& bytes :
       Invoke("ShouldRateLimit", BytesOf<v1::ShouldRateLimitRequest>(text), count)) {
    answers.push_back(Parsed<v1::ShouldRateLimitResponse>(bytes));
  }
  return answers;
}

v1::SettleResponse Deployment::Settle(const std::string& lease_id, const std::string& text) {
  const std::string bytes = BytesOf<v1::SettleRequest>("lease_id: '" + lease_id + "' " + text);
  return Parsed<v1::SettleResponse>(Invoke("Settle", bytes).front());
}

bool Deployment::Renew(const std::string& lease_id) {
  const std::string bytes = BytesOf<v1::RenewRequest>("lease_id: '" + lease_id + "'");
  return Parsed<v1::RenewResponse>(Invoke("Renew", bytes).front()).renewed();
}

Deployment::EnvoyAnswer Deployment::Envoy(const std::vector<Descriptor>& descriptors) {
  envoy::service::ratelimit::v3::RateLimitRequest request;
  request.set_domain("api");
  for (const auto& [entries, addend] : descriptors) {
    auto& descriptor = *request.add_descriptors();
    if (addend) descriptor.mutable_hits_addend()->set_value(*addend);
    for (const auto& [key, value] : entries) {
      auto& entry = *descriptor.add_entries();
      entry.set_key(key);
      entry.set_value(value);
    }
  }
  return Parsed<EnvoyAnswer>(Invoke("Envoy", request.SerializeAsString()).front());
}

Outcome Deployment::Operate(Purpose purpose, const Call& call) {
  Limiter& limiter = instances_[next_++ % instances_.size()]->limiter;
  ChargesBatch& batch = limiter.NewBatch();
  CHECK_OK(limiter.matcher().MatchForOperator(*limiter.config().rules->Find("api"), call, purpose,
                                              batch.Add()));
  std::optional<Outcome> outcome;
  limiter.Decide(batch, [&outcome](const absl::Status& status, std::span<const Decision> made) {
    CHECK_OK(status);
    outcome = made.front().outcome(0);
  });
  if (!outcome) RunUntil(loop_, [&outcome] { return outcome.has_value(); });
  return outcome.value_or(Outcome());
}

}  // namespace penstock
