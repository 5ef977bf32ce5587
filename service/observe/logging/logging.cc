#include "service/observe/logging/logging.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_entry.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/random/random.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "service/base/files.h"
#include "service/base/text.h"

namespace penstock {
namespace {

constexpr size_t kMaxQueuedBytes = size_t{1} << 20;
constexpr size_t kMaxFieldBytes = 2000;
constexpr absl::Duration kFlushTimeout = absl::Seconds(2);

std::atomic<int64_t> dropped_lines = 0;

// What precedes each field in a message. StartLogging makes it a secret, so that text in a message
// cannot pose as a field.
std::string& FieldMark() {
  static auto* const mark = new std::string(" ");
  return *mark;
}

std::string FormatLine(const absl::LogEntry& entry, LogOptions::Format format) {
  const std::string time =
      absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", entry.timestamp(), absl::UTCTimeZone());
  const std::string_view level = absl::LogSeverityName(entry.log_severity());
  const std::vector<std::string_view> parts = absl::StrSplit(entry.text_message(), FieldMark());
  const auto fields = std::span(parts).subspan(1);

  if (format == LogOptions::Format::kText) {
    std::string line = absl::StrFormat("%s %-7s %s", time, level, OneLine(parts.front()));
    for (const std::string_view field : fields) absl::StrAppend(&line, " ", OneLine(field));
    return line + "\n";
  }
  std::string line = absl::StrFormat(R"({"time":"%s","level":"%s","message":%s)", time,
                                     absl::AsciiStrToLower(level), JsonString(parts.front()));
  for (const std::string_view field : fields) {
    const std::pair<std::string_view, std::string_view> named =
        absl::StrSplit(field, absl::MaxSplits('=', 1));
    // Abseil cuts a very long message short, and text may have been streamed after a field.
    absl::StrAppend(&line, ",", JsonString(named.first), ":",
                    IsJson(named.second) ? std::string(named.second) : JsonString(named.second));
  }
  return line + "}\n";
}

// Lives as long as the process, because its writer may be stuck in a write at exit.
class QueuedSink final : public absl::LogSink {
 public:
  explicit QueuedSink(LogOptions::Format format) : format_(format) {
    // The writer must not take the signals that the program waits for.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread([this] { WriteForever(); }).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void Send(const absl::LogEntry& entry) override {
    // A fatal message comes twice, the second time with its stack.
    const std::string line =
        entry.stacktrace().empty() ? FormatLine(entry, format_) : std::string(entry.stacktrace());
    const absl::MutexLock lock(mutex_);
    if (queued_.size() + line.size() > kMaxQueuedBytes) {
      ++dropped_lines;
    } else {
      queued_ += line;
      changed_.SignalAll();
    }
  }

  void Flush() override {
    const absl::MutexLock lock(mutex_);
    const absl::Time deadline = absl::Now() + kFlushTimeout;
    while (!queued_.empty() || writing_) {
      if (changed_.WaitWithDeadline(&mutex_, deadline)) return;
    }
  }

 private:
  std::string TakeLines() {
    const absl::MutexLock lock(mutex_);
    writing_ = false;
    changed_.SignalAll();
    while (queued_.empty()) changed_.Wait(&mutex_);
    writing_ = true;
    return std::exchange(queued_, {});
  }

  [[noreturn]] void WriteForever() {
    while (true) WriteAll(STDERR_FILENO, TakeLines(), "the log").IgnoreError();
  }

  const LogOptions::Format format_;
  absl::Mutex mutex_;
  // Not Mutex::Await, whose conditions run where ThreadSanitizer cannot see the lock.
  absl::CondVar changed_;
  std::string queued_ ABSL_GUARDED_BY(mutex_);
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

absl::StatusOr<LogOptions> ParseLogOptions(std::string_view format, std::string_view level) {
  LogOptions options;
  const std::string format_name = absl::AsciiStrToLower(format);
  if (format_name == "json") {
    options.format = LogOptions::Format::kJson;
  } else if (format_name != "text") {
    return absl::InvalidArgumentError(
        absl::StrCat("the log format is text or json, not ", JsonString(format)));
  }
  const std::string name = absl::AsciiStrToLower(level);
  if (name == "warning" || name == "warn") {
    options.level = absl::LogSeverity::kWarning;
  } else if (name == "error" || name == "fatal" || name == "panic") {
    options.level = absl::LogSeverity::kError;
  } else if (name != "info" && name != "debug" && name != "trace") {
    return absl::InvalidArgumentError(
        absl::StrCat("the log level is info, warning or error, not ", JsonString(level)));
  }
  return options;
}

void StartLogging(const LogOptions& options) {
  FieldMark() = absl::StrCat("\x1f", absl::Hex(absl::Uniform<uint64_t>(absl::BitGen())), "\x1f");
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfinity);
  absl::SetMinLogLevel(static_cast<absl::LogSeverityAtLeast>(options.level));
  absl::AddLogSink(new QueuedSink(options.format));
  std::atexit(absl::FlushLogSinks);
}

int64_t DroppedLogLines() { return dropped_lines; }

std::string Field(std::string_view name, std::string_view value) {
  return absl::StrCat(FieldMark(), name, "=", JsonString(value.substr(0, kMaxFieldBytes)));
}

std::string Field(std::string_view name, int64_t value) {
  return absl::StrCat(FieldMark(), name, "=", value);
}

}  // namespace penstock
