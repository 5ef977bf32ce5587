#include "service/observe/logging/logging.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>

#include "absl/log/log.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace penstock {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::ExitedWithCode;
using ::testing::HasSubstr;
using ::testing::Not;

// Logging starts once in a process, so each test has a child of its own.
class LoggingDeathTest : public ::testing::Test {
 protected:
  LoggingDeathTest() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

void LogAwkwardText(const LogOptions& options) {
  StartLogging(options);
  LOG(INFO) << "Quiet";
  LOG(WARNING) << "Two\nlines \"a\" b=1" << Field("who", "x\"\x1b\xff") << Field("count", 3);
  std::exit(0);  // What exit does is under test.
}

TEST_F(LoggingDeathTest, TextIsOneLineWithoutControlCharacters) {
  EXPECT_EXIT(LogAwkwardText({.level = absl::LogSeverity::kWarning}), ExitedWithCode(0),
              AllOf(Not(HasSubstr("Quiet")),
                    EndsWith(R"(Z WARNING Two\nlines "a" b=1 who="x\"\u001b�" count=3)"
                             "\n")));
}

TEST_F(LoggingDeathTest, JsonKeepsTheMessageApartFromTheFields) {
  EXPECT_EXIT(LogAwkwardText({.format = LogOptions::Format::kJson}), ExitedWithCode(0),
              AllOf(HasSubstr(R"("level":"info","message":"Quiet"})"),
                    EndsWith(R"("message":"Two\nlines \"a\" b=1","who":"x\"\u001b�","count":3})"
                             "\n")));
}

TEST_F(LoggingDeathTest, AFatalMessageIsWrittenBeforeTheEnd) {
  EXPECT_DEATH((StartLogging({}), [] { LOG(FATAL) << "Last words"; }()), "FATAL +Last words");
}

void LogToAPipeThatNobodyReads() {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0 || dup2(ends[1], STDERR_FILENO) < 0) _exit(2);
  StartLogging({});
  for (int i = 0; i < 3000; ++i) LOG(INFO) << std::string(1000, 'x');
  _exit(DroppedLogLines() > 0 ? 0 : 1);
}

TEST_F(LoggingDeathTest, DropsLinesRatherThanWaitForTheReader) {
  EXPECT_EXIT(LogToAPipeThatNobodyReads(), ExitedWithCode(0), "");
}

TEST(LogOptionsTest, ReadsTheUsualSpellings) {
  EXPECT_EQ(ParseLogOptions("JSON", "WARN")->format, LogOptions::Format::kJson);
  EXPECT_EQ(ParseLogOptions("JSON", "WARN")->level, absl::LogSeverity::kWarning);
  EXPECT_EQ(ParseLogOptions("text", "debug")->level, absl::LogSeverity::kInfo);
  EXPECT_THAT(ParseLogOptions("xml", "info").status().message(), HasSubstr("text or json"));
  EXPECT_THAT(ParseLogOptions("text", "loud").status().message(), HasSubstr("\"loud\""));
}

}  // namespace
}  // namespace penstock
