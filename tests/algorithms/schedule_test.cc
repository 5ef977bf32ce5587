// Fixed windows under time zones and billing anchors, and through changes of them.

#include <gtest/gtest.h>

#include <string>

#include "absl/time/time.h"
#include "service/algorithms/time_zones.h"
#include "service/algorithms/window.h"
#include "service/rules/billing_anchor.h"
#include "tests/algorithms/one_bucket.h"

namespace penstock {
namespace {

using std::chrono::days;
using std::chrono::minutes;
using std::chrono::seconds;

// From "2027-01-31", with or without "T09:30" and more, in UTC.
Micros Utc(const std::string& text) {
  absl::CivilSecond time;
  EXPECT_TRUE(absl::ParseLenientCivilTime(text, &time)) << text;
  return seconds(time - absl::CivilSecond(1970, 1, 1));
}

Schedule In(std::string_view zone, std::string_view anchor = "") {
  return {.zone = FindZone(zone).value(),
          .anchor = anchor.empty() ? BillingAnchor() : ReadBillingAnchor(anchor).value()};
}

Schedule From(std::string_view anchor) { return In("UTC", anchor); }

Limit Per(Calendar calendar, int64_t count, Schedule schedule) {
  constexpr std::array kDays = {1, 7, 30, 365};
  return {.algorithm = Algorithm::kFixedWindow,
          .calendar = calendar,
          .count = count,
          .period = days(kDays[static_cast<size_t>(calendar)]),
          .schedule = schedule};
}
Limit Daily(int64_t count, Schedule schedule = {}) { return Per(Calendar::kNone, count, schedule); }
Limit Monthly(int64_t count, Schedule schedule = {}) {
  return Per(Calendar::kMonth, count, schedule);
}

OneBucket& On(OneBucket& one, const std::string& time) {
  return one.At(Utc(time) - ManualClock::kDefaultStart);
}

void ExpectWindow(const Limit& limit, const std::string& start, const std::string& end) {
  for (const Micros wall : {Utc(start), Utc(end) - Micros(1)}) {
    EXPECT_EQ(WindowAt(limit, wall).start, Utc(start)) << start;
    EXPECT_EQ(WindowAt(limit, wall).end, Utc(end)) << start;
  }
}

TEST(Schedule, ADayInNewYorkMayHave23Hours) {
  OneBucket one(Daily(1, In("America/New_York")));
  EXPECT_TRUE(On(one, "2027-03-14T04:59:59").Call().fits);
  EXPECT_TRUE(On(one, "2027-03-14T05:00:00").Call().fits);
  const Outcome refused = On(one, "2027-03-15T03:59:59").Call();
  EXPECT_FALSE(refused.fits);
  EXPECT_EQ(refused.blocked_until, seconds(1));
  EXPECT_TRUE(On(one, "2027-03-15T04:00:00").Call().fits);
}

TEST(Schedule, The31stBecomesTheLastDayAndReturns) {
  OneBucket one(Monthly(1, From("2027-01-31")));
  EXPECT_TRUE(On(one, "2027-02-01").Call().fits);
  EXPECT_FALSE(On(one, "2027-02-27").Call().fits);
  EXPECT_TRUE(On(one, "2027-02-28").Call().fits);
  EXPECT_FALSE(On(one, "2027-03-30").Call().fits);
  EXPECT_TRUE(On(one, "2027-03-31").Call().fits);
}

TEST(Schedule, WindowsBeginAtTheZonesMidnightOrAtTheAnchor) {
  ExpectWindow(Daily(1, In("Europe/Berlin")), "2027-10-30T22", "2027-10-31T23");
  ExpectWindow(Daily(1, In("Asia/Kathmandu")), "2027-01-01T18:15", "2027-01-02T18:15");
  // Havana skips one midnight and has another twice.
  ExpectWindow(Daily(1, In("America/Havana")), "2027-03-14T05", "2027-03-15T04");
  ExpectWindow(Daily(1, In("America/Havana")), "2027-11-07T04", "2027-11-08T05");
  ExpectWindow(Per(Calendar::kWeek, 1, In("Asia/Tokyo")), "2027-01-03T15", "2027-01-10T15");
  ExpectWindow(Per(Calendar::kYear, 1, In("Pacific/Auckland")), "2026-12-31T11", "2027-12-31T11");
  ExpectWindow(Monthly(1, In("Europe/Berlin")), "2060-02-29T23", "2060-03-31T22");
  ExpectWindow(Monthly(1, In("Europe/Berlin", "2020-06-15")), "2027-03-14T23", "2027-04-14T22");
  // A moment keeps its time of day in the zone, and may lie in the future.
  ExpectWindow(Monthly(1, In("Europe/Berlin", "2030-01-15T09:30:05Z")), "2027-03-15T09:30:05",
               "2027-04-15T08:30:05");
  ExpectWindow(Per(Calendar::kYear, 1, From("2024-02-29")), "2027-02-28", "2028-02-29");
}

TEST(Schedule, ANewAnchorLeavesTheWindowInForceAndThenGivesAShare) {
  // Each has the days from 10 April to its first end, and then the days of that whole month.
  for (const auto& [anchor, end, share] : {std::tuple("2027-01-20", "2027-04-20", 310 * 10 / 31),
                                           std::tuple("2027-01-05", "2027-05-05", 310 * 25 / 30),
                                           std::tuple("2027-01-31", "2027-04-30", 310 * 20 / 30)}) {
    for (const bool calls_meanwhile : {false, true}) {
      OneBucket one(Monthly(310, From("2027-01-10")));
      ASSERT_EQ(On(one, "2027-03-11").Calls(400), 310);
      one.limit.schedule = From(anchor);
      if (calls_meanwhile) {
        EXPECT_EQ(On(one, "2027-03-12").Call().blocked_until, days(29)) << anchor;
        EXPECT_EQ(On(one, "2027-04-09T23:59:59").Call().blocked_until, seconds(1)) << anchor;
      }
      EXPECT_EQ(On(one, "2027-04-10").Look().remaining, share) << anchor;
      EXPECT_EQ(one.After(days(3)).Calls(400), share) << anchor;
      EXPECT_EQ(one.Call().blocked_until, Utc(end) - one.now.wall) << anchor;
      EXPECT_EQ(On(one, end).Calls(400), 310) << anchor;
    }
  }
}

TEST(Schedule, AnAnchorWhoseNextEndIsTheSameEndsNoWindowEarly) {
  OneBucket one(Monthly(10, From("2027-01-28")));
  ASSERT_EQ(On(one, "2027-01-29").Calls(20), 10);
  one.limit.schedule = From("2027-01-31");
  EXPECT_EQ(On(one, "2027-01-30").Calls(20), 0);
  EXPECT_EQ(On(one, "2027-02-27").Calls(20), 0);
  EXPECT_EQ(On(one, "2027-02-28").Calls(20), 10);
}

TEST(Schedule, ANewZoneLeavesTheDayInForce) {
  OneBucket one(Daily(240));
  ASSERT_EQ(On(one, "2027-01-10T01").Calls(300), 240);
  one.limit.schedule = In("America/New_York");
  EXPECT_EQ(On(one, "2027-01-10T04").Calls(300), 0);
  EXPECT_EQ(On(one, "2027-01-10T06").Calls(300), 0);
  EXPECT_EQ(On(one, "2027-01-11T00").Calls(300), 50);
  EXPECT_EQ(On(one, "2027-01-11T05").Calls(300), 240);
}

TEST(Schedule, ChangingTheAnchorEveryDayEarnsNothing) {
  OneBucket one(Monthly(300));
  On(one, "2027-01-01");
  int passed = 0;
  for (int day = 0; day < 365; ++day, one.After(days(1))) {
    one.limit.schedule.anchor = {static_cast<uint32_t>((one.now.wall / days(1)) + 1 + (day % 5))};
    passed += one.Calls(301);
  }
  EXPECT_LE(passed, 300 * 13);
  EXPECT_GE(passed, 300 * 11);
}

TEST(Schedule, TheShareFollowsTheLimitsSize) {
  OneBucket one(Monthly(100));
  On(one, "2027-05-20").Call();
  one.limit.schedule = From("2027-01-16");
  // The short window has 15 of 31 days.
  ASSERT_EQ(On(one, "2027-06-01").Calls(100), 48);
  one.limit.count = 3100;
  EXPECT_EQ(one.Look().remaining, 1500 - 48);
  one.limit.count = 31;
  EXPECT_EQ(one.Look().remaining, 15 - 48);
}

TEST(Schedule, TheWaitSkipsAShortWindowThatIsTooSmall) {
  OneBucket one(Monthly(31));
  On(one, "2027-05-20").Call(31);
  one.limit.schedule = From("2027-01-03");
  EXPECT_EQ(one.Call(2).blocked_until, days(12));
  EXPECT_EQ(one.Call(3).blocked_until, days(14));
  EXPECT_TRUE(one.After(days(14)).Call(3).fits);
}

TEST(Schedule, ALookWithoutTheAnchorChangesNothing) {
  const Schedule own = From("2027-01-15");
  OneBucket one(Monthly(10, own));
  On(one, "2027-01-20").Calls(10);
  for (const auto& [time, passes] : {std::pair("2027-01-25", 0), std::pair("2027-02-16", 10)}) {
    one.limit.schedule = {};
    On(one, time).Look();
    one.limit.schedule = own;
    EXPECT_EQ(one.Calls(20), passes);
    EXPECT_EQ(one.Look().reset_after, WindowEnd(one.limit, one.now.wall) - one.now.wall);
  }
}

TEST(Schedule, ARefundFindsItsOwnWindowAfterAChange) {
  OneBucket one(Monthly(310));
  On(one, "2027-03-01").Call(100);
  one.limit.schedule = From("2027-01-16");
  EXPECT_EQ(On(one, "2027-03-02").Refund(10, Utc("2027-03-01")).remaining, 220);
  EXPECT_EQ(one.Refund(10, Utc("2027-02-28T23:59")).remaining, 220);
  EXPECT_EQ(On(one, "2027-04-01").Refund(10, Utc("2027-03-31")).remaining, 150);
  EXPECT_EQ(one.Call(50).remaining, 100);
  EXPECT_EQ(one.Refund(10, Utc("2027-03-31")).remaining, 100);
  EXPECT_EQ(one.Refund(999, Utc("2027-04-01")).remaining, 150);
}

TEST(Schedule, AnOldWindowSurvivesAClockThatJumpsPastItsEnd) {
  OneBucket one(Daily(24));
  On(one, "2027-01-10T23:58").Call(20);
  one.limit.schedule = In("America/New_York");
  one.now.wall += one.now.recent_step = minutes(5);
  EXPECT_EQ(one.Call().remaining, 4);
  one.now.wall -= std::exchange(one.now.recent_step, {});
  const Outcome back = one.Look();
  EXPECT_EQ(back.remaining, 4);
  EXPECT_EQ(back.reset_after, minutes(2));
}

TEST(Schedule, AnEndedWindowIsKeptOnlyIfItsScheduleMayChange) {
  for (const auto& [limit, kept] :
       {std::pair(Daily(1), days(0)), std::pair(Daily(1, In("Asia/Tokyo")), days(1)),
        std::pair(Monthly(1), days(31))}) {
    OneBucket one(limit);
    one.After(one.Call().reset_after + kept - Micros(1));
    EXPECT_FALSE(MayForget(one.bucket, one.now));
    EXPECT_TRUE(MayForget(one.bucket, one.After(Micros(1)).now));
  }
}

TEST(BillingAnchor, HasThreeSpellings) {
  for (const char* text : {"2027-01-31T09:30:00Z", "2027-01-31t10:30:00.250+01:00", "1801387800",
                           "2027-01-30 23:00:00-10:30", " 1801387800.000000 ", "1.8013878e+09"}) {
    EXPECT_EQ(FormatBillingAnchor(ReadBillingAnchor(text).value()), "2027-01-31T09:30:00Z") << text;
  }
  EXPECT_EQ(FormatBillingAnchor(ReadBillingAnchor("2028-02-29").value()), "2028-02-29");
  for (const char* text :
       {"", "0", "15", "-1801387800", "20270131", "1801387800000", "nan", "inf", "2027-02-29",
        "2027-13-01", "2027-01-00", "2027-1-31", "31.01.2027", "1969-12-31", "9999-01-01",
        "2027-01-31T09:30:00", "2027-01-31T24:00:00Z", "2027-01-31T09:30:00Zx", "2027-01-31T09"}) {
    EXPECT_FALSE(ParseBillingAnchor(text).ok()) << text;
  }
}

TEST(TimeZones, HaveIdsThatNeverChange) {
  EXPECT_EQ(FindZone("UTC"), ZoneId::kUtc);
  EXPECT_EQ(static_cast<uint32_t>(FindZone("Europe/Berlin").value()), 0x4f3cde28U);
  EXPECT_EQ(ZoneName(FindZone("US/Pacific").value()), "US/Pacific");
  EXPECT_EQ(ZoneName(ZoneId{12345}), "UTC");
  for (const char* name : {"localtime", "/etc/localtime", "../UTC", "Europe", "zone.tab"}) {
    EXPECT_EQ(FindZone(name), std::nullopt) << name;
  }
}

}  // namespace
}  // namespace penstock
