#include "service/tools/simulate/time_parser.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>

#include "service/base/clock.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;

constexpr Micros kNewYear = ManualClock::kDefaultStart;
// 2027-01-31 21:30:05 UTC.
constexpr Micros kEvening = kNewYear + 30 * 24h + 21h + 30min + 5s;

TEST(TimeParserTest, EverySpellingGivesOneMoment) {
  for (const std::string_view text : {"2027-01-31T21:30:05Z",
                                      "2027-01-31t21:30:05z",
                                      "2027-01-31 21:30:05",
                                      "2027-01-31 21:30:05 UTC",
                                      "2027-02-01T03:00:05+05:30",
                                      "2027-01-31T16:30:05.000-0500",
                                      "2027-01-31 22:30:05+01",
                                      "2027/01/31 21:30:05",
                                      "31/01/2027 21:30:05",
                                      "1/31/2027 9:30:05 PM",
                                      "31.01.2027 21:30:05",
                                      "31 Jan 2027 21:30:05",
                                      "31-jan-2027 21:30:05",
                                      "January 31, 2027 21:30:05",
                                      "Sun, 31 Jan 2027 21:30:05 GMT",
                                      "31/Jan/2027:22:30:05 +0100",
                                      "1801431005",
                                      "1801431005.0",
                                      "1801431005000",
                                      "1801431005000000",
                                      "1801431005000000000"}) {
    EXPECT_EQ(TimeParser().Parse(text).value_or(0s), kEvening) << text;
  }
}

TEST(TimeParserTest, KeepsMicroseconds) {
  TimeParser parser;
  EXPECT_EQ(*parser.Parse("2027-01-31T21:30:05.1234569Z"), kEvening + 123'456us);
  EXPECT_EQ(*parser.Parse("2027-01-31T21:30:06,5Z"), kEvening + 1500ms);
  EXPECT_EQ(*parser.Parse("2027-01-31T21:30:05+01:00"), kEvening - 1h);
  EXPECT_EQ(*parser.Parse("2027-01-31 21:30"), kEvening - 5s);
  EXPECT_EQ(*parser.Parse("1801431005.25"), kEvening + 250ms);
}

TEST(TimeParserTest, SmallNumbersCountFromTheStartOfADay) {
  TimeParser parser;
  EXPECT_EQ(*parser.Parse("0"), kNewYear);
  EXPECT_EQ(*parser.Parse("59.5"), kNewYear + 59500ms);
  EXPECT_EQ(*parser.Parse("46418"), kNewYear + 46418s);
  EXPECT_EQ(*TimeParser(TimeFormat::kMilliseconds).Parse("250"), kNewYear + 250ms);
}

TEST(TimeParserTest, AsksRatherThanGuesses) {
  for (const std::string_view text : {"01/02/2027 00:00:00", "46418.5"}) {
    const absl::Status status = TimeParser().Parse(text).status();
    EXPECT_TRUE(absl::IsFailedPrecondition(status)) << status;
    EXPECT_THAT(status.message(), HasSubstr("--time-format"));
  }
  EXPECT_EQ(*TimeParser(TimeFormat::kDayFirst).Parse("01/02/2027"), kNewYear + 31 * 24h);
  EXPECT_EQ(*TimeParser(TimeFormat::kMonthFirst).Parse("01/02/2027"), kNewYear + 24h);
  EXPECT_EQ(*TimeParser(TimeFormat::kSpreadsheet).Parse("46418.8958912037"), kEvening);
}

TEST(TimeParserTest, AnEarlierLineSettlesTheOrderOfDayAndMonth) {
  TimeParser parser;
  ASSERT_TRUE(parser.Parse("31/01/2027").ok());
  EXPECT_EQ(*parser.Parse("01/02/2027"), kNewYear + 31 * 24h);
  EXPECT_FALSE(parser.Parse("02/13/2027").ok());
}

TEST(TimeParserTest, RejectsWhatIsNoTime) {
  for (const std::string_view text :
       {"", "Total", "-1", "1e9", "10:00:00", "2027-02-30", "2027-01-31 21:30:61", "1/2/27",
        "1969-12-31", "9999-01-01", "infinite-future", "99999999999999999999", "9000000000"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(TimeParser().Parse(text).status())) << text;
  }
}

}  // namespace
}  // namespace penstock
