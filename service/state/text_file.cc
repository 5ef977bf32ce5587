#include "service/state/text_file.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace penstock {

std::string FrameTextFile(std::string_view kind, const TextFile& file) {
  std::string text = absl::StrCat("penstock ", kind, " ", file.version, "\n", file.body);
  text += ChecksumLine(text);
  return text;
}

std::optional<TextFile> ParseTextFile(std::string_view kind, std::string_view text) {
  std::string_view checked = text;
  checked.remove_suffix(std::min(text.size(), ChecksumLine("").size()));
  if (text.substr(checked.size()) != ChecksumLine(checked) ||
      !absl::ConsumePrefix(&checked, absl::StrCat("penstock ", kind, " "))) {
    return std::nullopt;
  }
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(checked, absl::MaxSplits('\n', 1));
  TextFile file = {.body = parts.second};
  if (!absl::SimpleAtoi(parts.first, &file.version)) return std::nullopt;
  return file;
}

std::string ChecksumOf(std::string_view text) {
  return absl::StrCat(absl::Hex(static_cast<uint32_t>(absl::ComputeCrc32c(text)), absl::kZeroPad8));
}

std::string ChecksumLine(std::string_view text) {
  return absl::StrCat("crc32c ", ChecksumOf(text), "\n");
}

}  // namespace penstock
