#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/base/log_severity.h"
#include "absl/status/statusor.h"

namespace penstock {

struct LogOptions {
  enum class Format : uint8_t { kText, kJson };

  Format format = Format::kText;
  absl::LogSeverity level = absl::LogSeverity::kInfo;
};

// Reads "text" or "json", and "info", "warning" or "error", in any letter case. "debug" and "trace"
// mean "info"; "warn", "fatal" and "panic" are understood too.
absl::StatusOr<LogOptions> ParseLogOptions(std::string_view format, std::string_view level);

// Sends every LOG to standard error, one escaped line each. Call it once, before other threads log.
//
// LOG never waits for the reader: lines pass through a bounded queue, and those that do not fit are
// dropped and counted. Exit and LOG(FATAL) wait up to two seconds for the queue to empty.
void StartLogging(const LogOptions& options);

int64_t DroppedLogLines();

// Returns a named value for a log line. Fields follow the whole message:
//
//   LOG(INFO) << "Override set" << Field("domain", domain) << Field("expires_in_seconds", 60);
//
// `name` is a literal in snake_case. A value may hold any bytes, but never a raw API key.
std::string Field(std::string_view name, std::string_view value);
std::string Field(std::string_view name, int64_t value);

}  // namespace penstock
