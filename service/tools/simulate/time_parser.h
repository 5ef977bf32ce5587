#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "service/base/time.h"

namespace penstock {

// Settles what a time could otherwise mean in two ways.
enum class TimeFormat : uint8_t {
  kAuto,
  // For dates such as 01/02/2027.
  kDayFirst,
  kMonthFirst,
  // For numbers.
  kSeconds,
  kMilliseconds,
  // Days since 1899-12-30.
  kSpreadsheet,
};

// Reads the times of one file, from the year 2000 to 2199:
//
//   - a date and time in any common spelling, in UTC unless it has an offset;
//   - Unix time in seconds, milliseconds, microseconds or nanoseconds;
//   - a smaller number, which counts from the start of a UTC day.
class TimeParser {
 public:
  explicit TimeParser(TimeFormat format = TimeFormat::kAuto) : format_(format) {}

  // Fails with INVALID_ARGUMENT if `text` is no time, and with FAILED_PRECONDITION if it could be
  // either of two, which no later line can put right.
  absl::StatusOr<Micros> Parse(std::string_view text);

 private:
  absl::StatusOr<Micros> ParseNumber(std::string_view text, std::string_view whole,
                                     std::string_view fraction);
  absl::StatusOr<Micros> ParseMinute(std::string_view minute, std::string_view text);

  // kAuto gives way to what the file has shown.
  TimeFormat format_;
  // The last date, without its seconds, and its value. Most lines share it with the one before.
  std::string minute_text_;
  std::optional<Micros> minute_;
};

}  // namespace penstock
