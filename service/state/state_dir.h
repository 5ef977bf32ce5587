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

  // Locks the directory. A missing one is created, for its owner only.
  static absl::StatusOr<std::unique_ptr<StateDir>> Open(std::string path);
  ~StateDir();

  StateDir(const StateDir&) = delete;
  StateDir& operator=(const StateDir&) = delete;

  std::string PathOf(std::string_view name) const;

  // Returns the names of the directory's files, sorted.
  std::vector<std::string> List() const;

  // Returns the room that a file takes, or zero if it is missing.
  int64_t DiskBytes(std::string_view name) const;
  // Returns the room that is left on the disk, or INT64_MAX if the file system does not say.
  int64_t FreeBytes() const;

  // Makes what `produce` appends the content of `name`, on disk by the time it
  // returns. After a failure or a crash, the file is as it was before.
  absl::Status Write(std::string_view name, absl::FunctionRef<absl::Status(Append)> produce) const;
  absl::Status Write(std::string_view name, std::string_view content) const;

  // Adds `bytes` to the end of an existing file, on disk by the time it returns. After a failure
  // the file is as it was before; after a crash it may have some of the bytes.
  absl::Status Extend(std::string_view name, std::string_view bytes) const;

  // Logs and counts a damaged file, and keeps its content under a name that ends in ".damaged".
  // The file itself stays, because its sound parts are needed until they are saved again.
  void ReportDamage(std::string_view name, std::string_view loss) const;
  int64_t damaged_files() const { return damaged_files_; }

  void Remove(std::string_view name) const;

 private:
  StateDir(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  const std::string path_;
  const int descriptor_;
  mutable std::atomic<int64_t> damaged_files_ = 0;
};

// Whether a write failed for lack of room: on the disk, in a quota or under a file size limit.
inline bool IsOutOfRoom(const absl::Status& status) {
  return absl::IsResourceExhausted(status) || absl::IsOutOfRange(status);
}

}  // namespace penstock
