#pragma once

#include <optional>
#include <string>
#include <string_view>

// The frame of the state directory's text files: the line "penstock KIND VERSION", the body,
// and a line with the CRC-32C of all that precedes it. Every release keeps this frame, so that
// each can tell a file of a later version from a damaged one.
namespace penstock {

struct TextFile {
  int version = 0;
  // Whole lines.
  std::string_view body;
};

// Returns the text of a whole file.
std::string FrameTextFile(std::string_view kind, const TextFile& file);

// Returns the parts of `text`, or nothing if it is damaged.
std::optional<TextFile> ParseTextFile(std::string_view kind, std::string_view text);

// Returns the CRC-32C of `text` as eight hex digits.
std::string ChecksumOf(std::string_view text);

// Returns the line that ends a file which has `text` before it.
std::string ChecksumLine(std::string_view text);

}  // namespace penstock
