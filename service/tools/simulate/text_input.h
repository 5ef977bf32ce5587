#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace penstock {

class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // Fills the start of `buffer`, and returns how much. Zero is the end.
  virtual absl::StatusOr<size_t> Read(std::span<char> buffer) = 0;

  // From 0 to 1, if the size is known.
  virtual std::optional<double> FractionRead() const { return std::nullopt; }
};

// A file, or standard input for "-". Either may be compressed with gzip.
absl::StatusOr<std::unique_ptr<ByteSource>> OpenFile(const std::string& path);

// The size of the first line of `text`, without its end: LF, CRLF or CR.
size_t LineSize(std::string_view text);

// A stream of lines in UTF-8, without any byte-order mark, seen through a buffer of fixed size.
class TextInput {
 public:
  // The longest line or CSV record.
  static constexpr size_t kMaxRecordBytes = size_t{64} << 10;

  // `source` must outlive it.
  explicit TextInput(ByteSource& source);

  // What comes next: all that is left, or one byte more than the longest record. It is empty at
  // the end and after an error, and lasts until the next Peek.
  std::string_view Peek();

  // Passes over `size` bytes that Peek showed, in which `line_ends` lines end, and then over the
  // rest of that line. Peek's view stays good unless the rest is longer than a record.
  void SkipLine(size_t size = 0, int64_t line_ends = 0);

  // The number of the line that comes next, from 1.
  int64_t line() const { return line_; }

  const absl::Status& status() const { return status_; }

 private:
  void Fill();

  std::unique_ptr<ByteSource> source_;
  std::vector<char> buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
  bool exhausted_ = false;
  int64_t line_ = 1;
  absl::Status status_;
};

}  // namespace penstock
