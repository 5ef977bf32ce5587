#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

namespace penstock {

// One line on standard error that rewrites itself while a long job runs. It shows only on a
// terminal, and not for a job that is over in a moment.
class Progress {
 public:
  // The line reads like "Simulating: 1,200 calls". The texts must outlive it.
  Progress(std::string_view doing, std::string_view noun);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Clear(); }

  bool on_terminal() const { return on_terminal_; }

  void Show(int64_t count, std::optional<double> fraction);

  // Call it before printing anything else.
  void Clear();

 private:
  std::string_view doing_;
  std::string_view noun_;
  bool on_terminal_;
  bool shown_ = false;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace penstock
