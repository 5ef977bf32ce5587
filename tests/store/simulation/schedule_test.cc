// A fleet keeps a month's count through a change of billing anchor, with and without its store.

#include <deque>
#include <random>
#include <string>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "tests/store/redis/valkey.h"
#include "tests/store/simulation/instance.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

// The clock starts at midnight on 1 January. The short window then has 15 of 31 days.
constexpr std::string_view kEndsSoon = "2027-01-01T00:02:00Z";
constexpr std::string_view kEndsLater = "2027-01-16T00:02:00Z";

std::string PolicyWith(std::string_view anchor) {
  return absl::StrCat("domain: d\nkeys: {k: {billing_anchor: '", anchor,
                      "'}}\nrules: [{name: r, per: [key], limit: 310/month}]");
}

class FleetSchedule : public testing::Test {
 protected:
  // Uses 100 under the first anchor, and then changes it.
  FleetSchedule() {
    for (int i = 0; i < 2; ++i) fleet_.emplace_back(network_, PolicyWith(kEndsSoon));
    network_.RunFor(2s);
    EXPECT_EQ(Passes(100), 100);
    for (Instance& instance : fleet_) instance.Reload(PolicyWith(kEndsLater));
  }

  int Passes(int calls) {
    int passed = 0;
    for (int i = 0; i < calls; ++i) {
      fleet_[i % fleet_.size()].Ask({.call = {.key = "k"}}, [&](const Instance::Answer& answer) {
        passed += answer.admitted ? 1 : 0;
      });
      network_.RunFor(Instance::kTimeout + 1ms);
    }
    return passed;
  }

  void RunPastTheOldEnd() {
    network_.RunFor(ManualClock::kDefaultStart + 130s - network_.clock.Now().wall);
  }

  const Valkey valkey_;
  std::mt19937_64 random_;
  FakeNetwork network_{valkey_, random_};
  std::deque<Instance> fleet_;
};

TEST_F(FleetSchedule, KeepsTheOldWindowAndThenGivesAShare) {
  EXPECT_EQ(Passes(300), 210);
  RunPastTheOldEnd();
  EXPECT_EQ(Passes(300), 150);
}

TEST_F(FleetSchedule, TellsTheStoreWhatAnOutageTookFromTheOldWindow) {
  network_.SetState(FakeNetwork::State::kKilled);
  ASSERT_EQ(Passes(60), 60);
  network_.SetState(FakeNetwork::State::kUp);
  network_.RunFor(30s);
  EXPECT_EQ(Passes(300), 150);
}

TEST_F(FleetSchedule, OpensTheShortWindowInAnOutage) {
  network_.SetState(FakeNetwork::State::kKilled);
  RunPastTheOldEnd();
  ASSERT_EQ(Passes(60), 60);
  network_.SetState(FakeNetwork::State::kUp);
  network_.RunFor(30s);
  EXPECT_EQ(Passes(300), 90);
}

}  // namespace
}  // namespace penstock
