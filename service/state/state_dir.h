#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace penstock {

// The state directory, locked by this process for as long as the object lives.
// Any thread may use it, on names that no other is writing.
class StateDir {
 public:
  using Append = absl::FunctionRef<absl::Status(std::string_view)>;

  // Creates it, for its owner only, if it is missing.
  static absl::StatusOr<std::unique_ptr<StateDir>> Open(std::string path);
  ~StateDir();

  StateDir(const StateDir&) = delete;
  StateDir& operator=(const StateDir&) = delete;

  std::string PathOf(std::string_view name) const;

  // The names of its files, sorted.
  std::vector<std::string> List() const;

  // Makes what `produce` appends the content of `name`, on disk by the time it
  // returns. After a failure or a crash, the file is as it was before.
  absl::Status Write(std::string_view name, absl::FunctionRef<absl::Status(Append)> produce) const;

  // Renames a damaged file to a name that is not in use, and gives its path.
  absl::StatusOr<std::string> SetAside(std::string_view name) const;
  int64_t files_set_aside() const { return files_set_aside_; }

  void Remove(std::string_view name) const;

 private:
  StateDir(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  const std::string path_;
  const int descriptor_;
  mutable std::atomic<int64_t> files_set_aside_ = 0;
};

}  // namespace penstock
