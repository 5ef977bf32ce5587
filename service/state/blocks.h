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

  // Whether it has passed over bytes that belong to no sound block.
  bool has_skipped() const { return has_skipped_; }

 private:
  // Returns false if the input ends before `unread_` has `count` bytes.
  bool Fill(size_t count);

  std::istream& input_;
  std::string buffer_;
  // The end of `buffer_`.
  std::string_view unread_;
  bool has_skipped_ = false;
};

}  // namespace penstock
