#include "service/tools/cli/terminal.h"

#include <gtest/gtest.h>

#include <chrono>
#include <limits>

#include "service/tools/cli/chart.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

TEST(TerminalTest, UsersTextStaysText) {
  EXPECT_EQ(Printable("plain é 日本 🙂"), "plain é 日本 🙂");
  EXPECT_EQ(Printable("\x1b[2J\r\n\x7f"), R"(\x1b[2J\x0d\x0a\x7f)");
  EXPECT_EQ(Printable("\xc2\x9b \xff \xe6\x97"), R"(\xc2\x9b \xff \xe6\x97)");
  const std::string right_to_left_override = {'\xe2', '\x80', '\xae'};
  EXPECT_EQ(Printable(right_to_left_override), R"(\xe2\x80\xae)");
}

TEST(TerminalTest, WritesNumbersForPeople) {
  EXPECT_EQ(Grouped(-600), "-600");
  EXPECT_EQ(Grouped(1'200'000), "1,200,000");
  EXPECT_EQ(Grouped(std::numeric_limits<int64_t>::min()), "-9,223,372,036,854,775,808");
  EXPECT_EQ(Percent(1, 3), "33.3%");
  EXPECT_EQ(Percent(1, 100'000), "<0.1%");
  EXPECT_EQ(Percent(99'999, 100'000), ">99.9%");
  EXPECT_EQ(FormatSpan(250ms), "250ms");
  EXPECT_EQ(FormatSpan(130s + 1us), "2m 10.001s");
  EXPECT_EQ(FormatSpan(36h), "1d 12h");
}

TEST(TerminalTest, ATableAlignsByCharactersAndEscapesItsCells) {
  Table table({{"Name"}, {"Calls", Table::Align::kRight}});
  table.Add({"é", "7"});
  table.Add({"a\tb", "1,000"});
  EXPECT_EQ(table.Render(),
            "  Name    Calls\n"
            "  é           7\n"
            "  a\\x09b  1,000\n");
}

TEST(ChartTest, ShowsEvenOneRefusalAmongMany) {
  Timeline timeline;
  for (int call = 0; call < 1000; ++call) timeline.Add(1ms, call > 0);
  for (int call = 0; call < 500; ++call) timeline.Add(3ms, call < 250);
  EXPECT_EQ(DrawChart(timeline, 80, FormatSpan),
            "Calls per 1ms   █ allowed  ░ refused\n"
            "  1,000 ┤░░░░░░\n"
            "        │██████\n"
            "        │██████\n"
            "        │██████\n"
            "        │██████      ░░░░░░\n"
            "        │██████      ░░░░░░\n"
            "        │██████      ██████\n"
            "        │██████      ██████\n"
            "      0 └──────────────────\n"
            "         1ms            4ms\n");
}

}  // namespace
}  // namespace penstock
