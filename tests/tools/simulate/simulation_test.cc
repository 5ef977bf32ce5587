#include "service/tools/simulate/simulation.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "service/config/yaml/rule_file.h"
#include "service/tools/simulate/comparison.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using enum Pattern::Kind;
using ::testing::_;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

constexpr Micros kStart = ManualClock::kDefaultStart;

absl::StatusOr<std::unique_ptr<Simulation>> Load(std::string_view yaml,
                                                 const SimulationOptions& options) {
  const std::vector<RuleFile> files = {{"test.yaml", absl::StrCat("domain: d\n", yaml)}};
  return Simulation::Create(CompileRules(files).value(), options);
}

std::unique_ptr<Simulation> Rules(std::string_view rules, const SimulationOptions& options = {}) {
  return Load(absl::StrCat("rules: [", rules, "]"), options).value();
}

Request At(Micros at, std::string_view key = "k") {
  return {.at = kStart + at, .call = {.key = key, .ip = "10.0.0.1", .path = "/"}};
}

int64_t Allowed(const Simulation& simulation) {
  return simulation.results().calls.count - simulation.results().refused;
}

TEST(SimulationTest, AGreedyCallerGetsTheRateAndTheBurst) {
  Comparison comparison(Rules("{name: r, per: [key], limit: 300/minute, burst: 20}"),
                        Rules("{name: r, per: [], limit: 100/minute, algorithm: fixed_window}"));
  ASSERT_TRUE(
      comparison.Play({.kind = kGreedy, .duration = 60s, .callers = {At(0s, "a"), At(0s, "b")}})
          .ok());
  EXPECT_EQ(Allowed(comparison.baseline()), 2 * 320);
  EXPECT_EQ(Allowed(*comparison.candidate()), 200);
}

TEST(SimulationTest, APatternThatWouldNotEndIsAnError) {
  const auto error = [](std::string_view rule, Pattern pattern) {
    pattern.callers = {At(0s)};
    return std::string(Comparison(Rules(rule), nullptr).Play(pattern).message());
  };
  const Pattern greedy = {.kind = kGreedy, .duration = 1h};
  EXPECT_THAT(error("{name: r, per: [], limit: 1/s, shadow: true}", greedy),
              HasSubstr("never stop"));
  EXPECT_THAT(error("{name: r, per: [], limit: 1000000/s}", greedy), HasSubstr("billion"));
  EXPECT_THAT(error("{name: r, per: [], limit: 1/s}", {.rate = {1'000'000, 1s}, .duration = 1h}),
              HasSubstr("billion"));
}

TEST(SimulationTest, OneRatePassesWhenSteadyAndNotInVolleys) {
  for (const auto& [kind, allowed] : {std::pair(kSteady, 600), std::pair(kBursty, 6 * 20)}) {
    Comparison comparison(Rules("{name: r, per: [key], limit: 10/second, burst: 20}"), nullptr);
    const Pattern pattern = {kind, {10, 1s}, /*volley=*/100, 1min, {At(0s)}};
    ASSERT_TRUE(comparison.Play(pattern).ok());
    EXPECT_EQ(comparison.baseline().results().calls.count, 600);
    EXPECT_EQ(Allowed(comparison.baseline()), allowed);
  }
}

TEST(SimulationTest, TellsWhoIsRefusedWhenAndByWhichRule) {
  const auto simulation = Rules(
      "{name: key, per: [key], limit: 2/hour}, {name: trial, per: [ip], limit: 1/hour, shadow: "
      "true},"
      "{name: tenant, per: [tenant], limit: 1/hour}",
      {.show_keys = true});
  for (const Micros at : {1s, 2s, 3s, 4s, 5s}) simulation->Play(At(at));
  const SimulationResults& results = simulation->results();
  EXPECT_EQ(results.refused, 3);
  EXPECT_EQ(results.shadow_refused, 1);
  EXPECT_THAT(
      results.callers.Top(5),
      ElementsAre(FieldsAre("k", _, _, "trial", true, FieldsAre(4, kStart + 2s, kStart + 5s, 0)),
                  FieldsAre("k", _, _, "key", false, FieldsAre(3, kStart + 3s, kStart + 5s, 0))));
  EXPECT_EQ(results.rules.at(0).rule->name, "tenant");
  EXPECT_EQ(results.rules.at(0).skipped, 5);
}

TEST(SimulationTest, NamesAKeyByItsFingerprint) {
  const auto simulation = Rules("{name: r, per: [key], limit: 0/hour}");
  simulation->Play(At(0s, "abc"));
  EXPECT_EQ(simulation->results().callers.Top(1).at(0).caller, "key ba7816bf8f01");
}

TEST(SimulationTest, ASlotIsHeldForAsLongAsTheCallLasts) {
  const auto simulation = Rules("{name: r, per: [key], concurrent: 1, lease: 1h}", {.hold = 10s});
  Request brief = At(10s);
  brief.duration = 1s;
  EXPECT_TRUE(simulation->Play(At(0s)).admitted());
  EXPECT_FALSE(simulation->Play(At(10s - 1us)).admitted());
  EXPECT_TRUE(simulation->Play(brief).admitted());
  EXPECT_TRUE(simulation->Play(At(11s)).admitted());
}

TEST(SimulationTest, AnAttributePaysTheMeterOfItsName) {
  const auto simulation = Rules(
      "{name: a, per: [key], limit: 100/day, meter: tokens},"
      "{name: b, per: [ip], limit: 500/day, meter: tokens}");
  const Attribute tokens = {"tokens", "60"};
  Request request = At(0s);
  request.call.attributes = {&tokens, 1};
  for (int i = 0; i < 3; ++i) simulation->Play(request);
  EXPECT_EQ(Allowed(*simulation), 2);
}

constexpr std::string_view kLockOut =
    "{name: login, per: [key], limit: 5/15m, algorithm: sliding_log, count_status: [401],"
    " clear_status: [2xx], penalty: {for: 15m, factor: 2, max: 24h}}";

Request EndingIn(int64_t status, Micros at) {
  Request request = At(at);
  request.status = status;
  return request;
}

TEST(SimulationTest, ALockOutCountsFailuresAloneAndGrows) {
  const auto simulation = Rules(kLockOut);
  for (const int64_t status : {401, 401, 401, 401, 200, 500, 500, 500, 500, 500, 500}) {
    EXPECT_TRUE(simulation->Play(EndingIn(status, 0s)).admitted());
  }
  for (const auto& [at, wait] : {std::pair(0s, 900s), std::pair(900s, 1800s)}) {
    for (const int64_t status : {401, 401, 401, 401, 0}) {
      EXPECT_TRUE(simulation->Play(EndingIn(status, at)).admitted());
    }
    EXPECT_EQ(simulation->Play(EndingIn(200, at)).verdict.retry_after, wait);
  }
}

TEST(SimulationTest, ACallCountsUntilItEnds) {
  const auto simulation = Rules(kLockOut, {.hold = 1s});
  for (int i = 0; i < 30; ++i) simulation->Play(EndingIn(200, 0s));
  EXPECT_FALSE(simulation->Play(EndingIn(200, 1s - 1us)).admitted());
  EXPECT_EQ(Allowed(*simulation), 5);
  EXPECT_TRUE(simulation->Play(EndingIn(200, 1s)).admitted());
}

TEST(SimulationTest, AGreedyCallerIsStoppedOnlyByAStatusThatCounts) {
  Comparison comparison(Rules(kLockOut), nullptr);
  Pattern pattern = {.kind = kGreedy, .duration = 1h, .callers = {EndingIn(401, 0s)}};
  ASSERT_TRUE(comparison.Play(pattern).ok());
  EXPECT_EQ(Allowed(comparison.baseline()), 3 * 5);
  for (const int64_t status : {200, 500}) {
    pattern.callers = {EndingIn(status, 0s)};
    EXPECT_THAT(Comparison(Rules(kLockOut), nullptr).Play(pattern).message(),
                HasSubstr("never stop"));
  }
}

TEST(SimulationTest, AnAmountReplacesItsEstimateWhenTheCallEnds) {
  const auto simulation =
      Rules("{name: r, per: [key], limit: 1000/day, meter: tokens, reserve: 400}", {.hold = 1s});
  const auto remaining = [&](Micros at, const std::vector<Attribute>& attributes) {
    Request request = At(at);
    request.call.attributes = attributes;
    const Decision& decision = simulation->Play(request);
    return decision.admitted() ? decision.outcome(0).remaining : -1;
  };
  EXPECT_EQ(remaining(0s, {{"tokens", "100"}}), 600);
  EXPECT_EQ(remaining(0s, {}), 200);
  EXPECT_EQ(remaining(0s, {{"tokens", "1"}}), -1);
  EXPECT_EQ(remaining(1s, {{"reserve.tokens", "50"}, {"tokens", "70"}}), 450);
  EXPECT_EQ(remaining(2s, {{"reserve.unknown", "1"}}), 30);
}

TEST(SimulationTest, CountsWaitsInALeakyBucket) {
  const auto simulation =
      Rules("{name: r, per: [], limit: 10/s, algorithm: leaky_bucket, queue: 3}");
  for (int i = 0; i < 6; ++i) simulation->Play(At(0s));
  EXPECT_EQ(simulation->results().delayed, 3);
  EXPECT_EQ(simulation->results().longest_delay, 300ms);
}

TEST(SimulationTest, ADescriptorFileIsAskedThroughTemplates) {
  constexpr std::string_view kFile =
      "descriptors: [{key: app, value: shop, descriptors: [{key: user, "
      "rate_limit: {unit: minute, requests_per_unit: 1}}]}]";
  EXPECT_THAT(Load(kFile, {}).status().message(), HasSubstr("--descriptor"));
  EXPECT_FALSE(DescriptorTemplate::Parse("user").ok());
  EXPECT_FALSE(DescriptorTemplate::Parse("user={key").ok());

  const auto simulation =
      Load(kFile, {.descriptors = {DescriptorTemplate::Parse("app=shop,user={key}").value()}})
          .value();
  for (const std::string_view key : {"abc", "abc", "b", "", ""}) simulation->Play(At(0s, key));
  EXPECT_EQ(simulation->results().refused, 1);
  EXPECT_EQ(simulation->results().unlimited, 2);
  EXPECT_EQ(simulation->results().callers.Top(1).at(0).caller, "app=shop,user=key ba7816bf8f01");
}

TEST(SimulationTest, ComparesCallByCall) {
  Comparison comparison(Rules("{name: old, per: [key], limit: 1/hour}"),
                        Rules("{name: new, per: [ip], limit: 2/hour}"));
  for (const std::string_view key : {"a", "a", "b", "c", "a"}) comparison.Play(At(0s, key));
  EXPECT_EQ(comparison.newly_allowed().total(), 1);
  EXPECT_EQ(comparison.newly_allowed().Top(1).at(0).rule, "old");
  EXPECT_EQ(comparison.newly_refused().total(), 2);
  EXPECT_EQ(comparison.newly_refused().Top(1).at(0).rule, "new");
}

TEST(CallerTallyTest, KeepsTheHeaviestCallerWithinItsBound) {
  CallerTally tally(/*max_entries=*/8);
  for (uint64_t id = 1; id <= 1000; ++id) {
    tally.Add(0, {}, [] { return CallerTally::Entry{.caller = "heavy"}; });
    tally.Add(id, {}, [] { return CallerTally::Entry{.caller = "light"}; });
  }
  EXPECT_LE(tally.size(), 8);
  EXPECT_FALSE(tally.exact());
  EXPECT_THAT(tally.Top(1), ElementsAre(FieldsAre("heavy", _, _, _, _, FieldsAre(1000, _, _, _))));
}

TEST(TimelineTest, WidensItsBinsAndLosesNoCall) {
  Timeline timeline;
  for (int second = 0; second < 3600; ++second)
    timeline.Add(kStart + second * 1s, second % 60 < 45);
  const Timeline minutes = timeline.Coarsened(60);
  EXPECT_EQ(minutes.width(), 1min);
  EXPECT_THAT(minutes.bins(), ::testing::Each(FieldsAre(45, 15)));

  timeline.Add(kStart + 100 * 365 * 24h, true);
  EXPECT_LE(timeline.bins().size(), 4096);
  EXPECT_THAT(timeline.bins().front(), FieldsAre(2700, 900));
}

}  // namespace
}  // namespace penstock
