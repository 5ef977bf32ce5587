#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace penstock {

// One line on standard error that rewrites itself while a long job runs. It shows only on a
// terminal, and not for a job that is over in a moment.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Clear(); }

  bool on_terminal() const { return on_terminal_; }

  void Show(int64_t calls, std::optional<double> fraction);

  // Call it before printing anything else.
  void Clear();

 private:
  bool on_terminal_;
  bool shown_ = false;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace penstock
