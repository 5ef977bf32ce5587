#include "service/tools/cli/progress.h"

#include <unistd.h>

#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "service/tools/cli/terminal.h"

namespace penstock {
namespace {

constexpr std::chrono::milliseconds kInterval(200);
constexpr std::string_view kEraseLine = "\r\x1b[K";

}  // namespace

Progress::Progress(std::string_view doing, std::string_view noun)
    : doing_(doing),
      noun_(noun),
      on_terminal_(isatty(STDERR_FILENO) == 1),
      next_(std::chrono::steady_clock::now() + kInterval) {}

void Progress::Show(int64_t count, std::optional<double> fraction) {
  const auto now = std::chrono::steady_clock::now();
  if (!on_terminal_ || now < next_) return;
  next_ = now + kInterval;
  shown_ = true;
  PrintToStderr(absl::StrFormat("%s%s: %s%s", kEraseLine, doing_, Counted(count, noun_),
                                fraction ? absl::StrFormat(", %.0f%% read", *fraction * 100) : ""));
}

void Progress::Clear() {
  if (std::exchange(shown_, false)) PrintToStderr(kEraseLine);
}

}  // namespace penstock
