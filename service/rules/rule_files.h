#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace penstock {

// What stat says of a rule file. An edit, a rename over it or a swap of a link on
// the way to it changes this.
struct FileStamp {
  std::string path;
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t size = 0;
  // Since the Unix epoch. Unlike the time of modification, it cannot be set back.
  int64_t changed_ns = 0;

  friend bool operator==(const FileStamp&, const FileStamp&) = default;
};

// The files that ReadRuleFiles would read, in order of path. Opens none of them.
absl::StatusOr<std::vector<FileStamp>> ListRuleFiles(std::span<const std::string> paths);

// The error for passing kMaxRuleBytes at this file.
absl::Status TooManyRuleBytes(std::string_view path);

}  // namespace penstock
