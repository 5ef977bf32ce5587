#include "service/rules/summary.h"

#include "absl/strings/str_cat.h"

namespace penstock {

std::string RuleSummary::Line() const {
  std::string line = absl::StrCat(limit, per.empty() ? " for all" : " per ", per);
  if (!conditions.empty()) absl::StrAppend(&line, " ", conditions);
  if (!flags.empty()) absl::StrAppend(&line, " (", flags, ")");
  return line;
}

}  // namespace penstock
