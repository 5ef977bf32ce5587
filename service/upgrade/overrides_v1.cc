#include "service/upgrade/overrides_v1.h"

#include <utility>

#include "absl/strings/str_split.h"

namespace penstock {

std::map<std::string, std::string> ReadOverridesV1(std::string_view body) {
  std::map<std::string, std::string> entries;
  for (const std::string_view line : absl::StrSplit(body, '\n', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> entry =
        absl::StrSplit(line, absl::MaxSplits('\t', 1));
    entries.insert(entry);
  }
  return entries;
}

}  // namespace penstock
