#pragma once

#include <cstddef>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

// Blocks of bytes that are each checked alone, so that damage to one loses no other. A block is
// four 32-bit numbers and its content: a marker, the length, and a CRC-32C of each of the length
// and the content.
namespace penstock {

void AppendBlock(std::string& file, std::string_view content);

class BlockReader {
 public:
  explicit BlockReader(std::istream& input) : input_(input) {}

  // Returns the content of the next sound block, which lasts until the next call, or nothing at
  // the end of the input.
  std::optional<std::string_view> Next();

  // The bytes passed over so far, which belong to no sound block.
  size_t skipped_bytes() const { return skipped_bytes_; }

 private:
  // Returns false if the input ends before `unread_` has `count` bytes.
  bool Fill(size_t count);

  std::istream& input_;
  std::string buffer_;
  // The end of `buffer_`.
  std::string_view unread_;
  size_t skipped_bytes_ = 0;
};

}  // namespace penstock
