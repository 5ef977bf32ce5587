#pragma once

#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "envoy/service/ratelimit/v3/rls.pb.h"
#include "penstock/v1/rate_limiter.pb.h"
#include "service/api/envoy_service.h"
#include "service/base/clock.h"
#include "service/store/memory/memory_store.h"

namespace penstock {

using EnvoyRequest = envoy::service::ratelimit::v3::RateLimitRequest;
using EnvoyResponse = envoy::service::ratelimit::v3::RateLimitResponse;
using Entries = std::vector<std::pair<std::string, std::string>>;

// Both gRPC services over the real rules, limiter and store, on a manual clock
// that starts with a UTC day. Requests are written in Protobuf's text format.
class Sidecar : private Observer {
 public:
  explicit Sidecar(const std::string& rules, EnvoyOptions envoy = {},
                   Limiter::Options options = {});

  void Reload(const std::string& rules);
  // For a key of the domain `api`, in place of any earlier override.
  void SetOverride(std::string_view key, const Override& change);
  Sidecar& At(Micros since_start);

  // Of penstock.v1.RateLimiter, or "Envoy".
  absl::StatusOr<std::string> Invoke(std::string_view method, const std::string& bytes);

  template <typename Response, typename Request>
  absl::StatusOr<Response> Try(std::string_view method, const std::string& text) {
    Request request;
    const absl::StatusOr<std::string> bytes = Invoke(method, Serialise(text, request));
    if (!bytes.ok()) return bytes.status();
    Response response;
    EXPECT_TRUE(response.ParseFromString(*bytes));
    return response;
  }

  v1::ShouldRateLimitResponse Check(const std::string& text = "key: 'k'");
  // How many of `count` such calls pass.
  int Passes(int count, const std::string& text = "key: 'k'");
  bool Release(const std::string& lease_id);

  EnvoyResponse Envoy(const EnvoyRequest& request);
  // One descriptor to the domain `api`, with further fields of its own.
  EnvoyResponse Envoy(const Entries& entries, const std::string& fields = "");

  ManualClock clock;
  Micros max_hold = kNever;
  // Of the last reply.
  Micros hold{};
  // Of the last decision.
  std::vector<Charge> charges;
  std::vector<Rejection> rejections;

 private:
  static std::string Serialise(const std::string& text, google::protobuf::Message& request);

  void OnDecision(const Decision& decision) override { charges = decision.charges.list; }
  void OnStoreError(const Charges& /*failed*/) override { ADD_FAILURE(); }
  void OnRejected(Rejection reason) override { rejections.push_back(reason); }

  MemoryStore store_{clock, 1 << 20};
  Limiter limiter_;
  std::vector<UnaryMethod> methods_;
};

EnvoyRequest RequestOf(const std::vector<std::pair<Entries, std::string>>& descriptors);

std::map<std::string, std::string> HeadersOf(const EnvoyResponse& response);

inline bool IsOk(const EnvoyResponse& response) {
  return response.overall_code() == EnvoyResponse::OK;
}

}  // namespace penstock
