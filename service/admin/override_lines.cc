#include "service/admin/override_lines.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "service/state/text_file.h"

namespace penstock {
namespace {

// The version makes the lines of another format fail their checksums.
std::string LineChecksum(std::string_view key, std::string_view value) {
  constexpr int kLineVersion = 2;
  return ChecksumOf(absl::StrCat(kLineVersion, "\t", key, "\t", value));
}

}  // namespace

// The line has a newline of its own at each end, so that a damaged newline cannot join it to its
// neighbour.
std::string OverrideLine(std::string_view key, std::string_view value) {
  return absl::StrCat("\n", LineChecksum(key, value), "\t", key, "\t", value, "\n");
}

int VisitOverrideLines(std::string_view text,
                       absl::FunctionRef<void(std::string_view, std::string_view)> visit) {
  int damaged = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<std::string_view> parts = absl::StrSplit(line, absl::MaxSplits('\t', 2));
    if (parts.size() < 3 || parts[0] != LineChecksum(parts[1], parts[2])) {
      damaged += parts.size() > 1 ? 1 : 0;
    } else {
      visit(parts[1], parts[2]);
    }
  }
  return damaged;
}

int ReadOverrideLines(std::string_view text, std::map<std::string, std::string>& entries) {
  return VisitOverrideLines(text, [&entries](std::string_view key, std::string_view value) {
    if (value.empty()) {
      entries.erase(std::string(key));
    } else {
      entries[std::string(key)] = value;
    }
  });
}

}  // namespace penstock
