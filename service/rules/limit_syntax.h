#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "service/algorithms/limit.h"
#include "service/base/time.h"

// Limits as people write them. The parsers ignore letter case and spaces. Their errors quote the
// text and say what was expected.
namespace penstock {

// Reads a whole number that is not negative: "600", "10_000".
absl::StatusOr<int64_t> ParseCount(std::string_view text);

// Reads "10s", "1.5 hours", "1h30m", "250ms", "minute" or "0". A month is 30 days and a year 365.
absl::StatusOr<Micros> ParseDuration(std::string_view text);

// Returns the algorithm that `limit` gets if it names none: a fixed window for a day or more with
// no burst, and otherwise a token bucket. Whoever writes 1000/month means at most 1,000 in a month,
// and a token bucket would admit 2,000.
Algorithm DefaultAlgorithm(const Limit& limit);

// Reads "600/minute", "300/15m" or "3 per h". Sets the algorithm (the default one if none is
// given), the count, the period, and the calendar of a fixed window of one week, month or year. The
// caller sets the rest and then calls Validate.
absl::StatusOr<Limit> ParseLimit(std::string_view text,
                                 std::optional<Algorithm> algorithm = std::nullopt);

// Reads the name of any algorithm but kConcurrency, which rule files write as `concurrent: N`.
absl::StatusOr<Algorithm> ParseAlgorithm(std::string_view text);

// Returns a name such as "token_bucket".
std::string_view AlgorithmName(Algorithm algorithm);

// Writes `span` in the largest unit that is exact: "90s", "15m", "250ms".
std::string FormatDuration(Micros span);

// Writes the rate alone: "600/minute", "300/15m", "5 at once".
std::string FormatRate(const Limit& limit);

// Writes the rate and each setting that is not a default: "600/minute, burst 1200". Limits that
// differ in any of these have different descriptions.
std::string DescribeLimit(const Limit& limit);

// Joins the descriptions with " and ". Returns "unlimited" if there are no limits.
std::string DescribeLimits(std::span<const Limit> limits);

}  // namespace penstock
