#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "envoy/service/ratelimit/v3/rls.pb.h"
#include "penstock/v1/rate_limiter.pb.h"
#include "service/base/clock.h"
#include "service/base/event_loop.h"
#include "service/limiter/limiter.h"

namespace penstock {

enum class Where : uint8_t { kAlone, kValkey, kCluster };

absl::StatusOr<Config> PolicyOf(const std::string& rules);

// Both gRPC services on one instance, or on three that share a real store. Each request goes to the
// next instance. The clock is manual, and starts with a UTC day.
class Deployment : public testing::TestWithParam<Where> {
 protected:
  struct Descriptor {
    std::vector<std::pair<std::string, std::string>> entries;
    std::optional<uint64_t> addend;
  };
  using EnvoyAnswer = envoy::service::ratelimit::v3::RateLimitResponse;

  Deployment();
  ~Deployment() override;

  // Starts the instances with these rules of the domain `api`, or reloads them.
  void Load(const std::string& rules, Limiter::Options options = {});

  // Requests are in Protobuf's text format.
  v1::ShouldRateLimitResponse Check(const std::string& text);
  absl::Status StatusOfCheck(const std::string& text);
  // Sends them all before any is answered.
  std::vector<v1::ShouldRateLimitResponse> CheckAtOnce(int count, const std::string& text);
  int64_t Remaining(const std::string& text) { return Check(text + " peek: true").remaining(); }
  v1::SettleResponse Settle(const std::string& lease_id, const std::string& text = "");
  bool Renew(const std::string& lease_id);
  EnvoyAnswer Envoy(const std::vector<Descriptor>& descriptors);

  // Inspects or resets the call's buckets, and returns what became of the first.
  Outcome Operate(Purpose purpose, const Call& call);

  ManualClock clock_;

 private:
  struct Instance;

  std::vector<absl::StatusOr<std::string>> Invoke(std::string_view method, const std::string& bytes,
                                                  int count = 1);

  EventLoop loop_;
  std::vector<std::unique_ptr<Instance>> instances_;
  size_t next_ = 0;
};

inline bool Passed(const v1::ShouldRateLimitResponse& answer) {
  return answer.verdict() == v1::VERDICT_ALLOW;
}

inline auto Everywhere() { return testing::Values(Where::kAlone, Where::kValkey, Where::kCluster); }

}  // namespace penstock
