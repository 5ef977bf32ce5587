#include "service/tools/cli/rule_files.h"

#include "absl/strings/str_cat.h"
#include "service/config/files/rule_files.h"
#include "service/tools/cli/terminal.h"

namespace penstock {

void DeclareLoadFlags(Flags& flags, bool& merge_domains, bool& calendar_months) {
  flags.Switch({.name = "--merge-domains", .help = "Join descriptor files that share a domain"},
               merge_domains);
  flags.Switch({.name = "--calendar-months", .help = "Make their months follow the UTC calendar"},
               calendar_months);
}

absl::StatusOr<std::shared_ptr<const RuleSet>> LoadRuleFiles(std::span<const std::string> paths,
                                                             const LoadOptions& options) {
  absl::StatusOr<std::shared_ptr<const RuleSet>> rules = LoadRules(paths, options);
  if (rules.ok()) PrintWarnings(**rules);
  return rules;
}

void PrintWarnings(const RuleSet& rules) {
  for (const std::string& warning : rules.warnings()) {
    PrintToStderr(absl::StrCat("warning: ", Printable(warning), "\n"));
  }
}

}  // namespace penstock
