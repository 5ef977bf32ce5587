#pragma once

#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "service/rules/compile/load_options.h"
#include "service/rules/match/rule_set.h"
#include "service/tools/cli/flags.h"

namespace penstock {

// The switches that change how descriptor files load, named alike in every command.
void DeclareLoadFlags(Flags& flags, bool& merge_domains, bool& calendar_months);

// Loads files and directories as `serve` would, and prints their warnings to standard error.
absl::StatusOr<std::shared_ptr<const RuleSet>> LoadRuleFiles(std::span<const std::string> paths,
                                                             const LoadOptions& options);

void PrintWarnings(const RuleSet& rules);

}  // namespace penstock
