// Shadow mode under a policy, and which buckets are marked as a named caller's.

#include <gmock/gmock.h>

#include "tests/api/sidecar.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

TEST(ShadowMode, CountsAsIfEnforcedButAdmitsEveryCallUnchanged) {
  Sidecar sidecar(R"(rules:
    - {name: wide, per: [key], limit: 9/hour, algorithm: fixed_window}
    - {name: tight, per: [key], limit: 1/hour, algorithm: leaky_bucket, queue: 1})",
                  {}, {.shadow_mode = true});
  for (int call = 1; call <= 4; ++call) {
    const EnvoyResponse answer = sidecar.Envoy({{"key", "k"}, {"refundable", "yes"}});
    EXPECT_TRUE(IsOk(answer));
    EXPECT_EQ(sidecar.hold, 0s);
    EXPECT_THAT(HeadersOf(answer), IsEmpty());
    EXPECT_EQ(answer.raw_body(), "");
    const auto& metadata = answer.dynamic_metadata().fields();
    EXPECT_EQ(metadata.size(), 1);
    EXPECT_TRUE(metadata.contains(call <= 2 ? "charged_at" : "shadow_rule"));
  }
  const auto answer = sidecar.Check();
  EXPECT_EQ(answer.verdict(), v1::VERDICT_ALLOW);
  EXPECT_EQ(answer.shadow_rule(), "tight");
  EXPECT_EQ(answer.body(), "");
  EXPECT_FALSE(answer.has_retry_after() || answer.has_delay() || answer.has_charged_at());
  sidecar.Reload("rules: [{name: wide, per: [key], limit: 9/hour, algorithm: fixed_window}]");
  EXPECT_EQ((sidecar.Try<v1::RefundResponse, v1::RefundRequest>("Refund", "key: 'k'")->remaining()),
            7);
}

TEST(ShadowMode, GivesNoLeaseToACallThatTookNoSlot) {
  Sidecar sidecar("rules: [{name: slots, per: [key], concurrent: 1}]", {}, {.shadow_mode = true});
  EXPECT_NE(sidecar.Check().lease_id(), "");
  EXPECT_EQ(sidecar.Check().lease_id(), "");
}

TEST(ShadowMode, AdmitsABannedKey) {
  Sidecar sidecar("rules: [{name: r, per: [key], limit: 1/hour}]", {}, {.shadow_mode = true});
  sidecar.SetOverride("k", {.kind = Override::Kind::kBan});
  EXPECT_EQ(sidecar.Passes(2), 2);
}

TEST(Named, AreTheBucketsOfAListedOrOverriddenCallerThatItCannotMultiply) {
  Sidecar sidecar(R"(keys: {listed: {workspace: acme}}
rules:
  - {name: key, per: [key], limit: 9/hour}
  - {name: workspace, per: [workspace], limit: 9/hour}
  - {name: ip, per: [key, ip], limit: 9/hour}
  - {name: tenant, per: [key, tenant], limit: 9/hour}
  - {name: any-path, per: [key, endpoint], limit: 9/hour})");
  sidecar.SetOverride("overridden", {.kind = Override::Kind::kLimits});
  const auto named = [&](const std::string& key) {
    sidecar.Envoy({{"key", key}, {"ip", "192.0.2.1"}, {"tenant", "t"}, {"path", "/p"}});
    std::vector<bool> marks;
    marks.reserve(sidecar.charges.size());
    for (const Charge& charge : sidecar.charges) marks.push_back(charge.named);
    return marks;
  };
  EXPECT_THAT(named("listed"), ElementsAre(true, true, false, false, false));
  EXPECT_THAT(named("overridden"), ElementsAre(true, true, false, false, false));
  EXPECT_THAT(named("stranger"), ElementsAre(false, false, false, false, false));
}

}  // namespace
}  // namespace penstock
