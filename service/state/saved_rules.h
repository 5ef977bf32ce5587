#pragma once

#include <memory>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "service/config/yaml/rule_file.h"
#include "service/rules/compile/load_options.h"
#include "service/rules/match/rule_set.h"
#include "service/state/state_dir.h"

// A copy of the last rule files that compiled, without their raw keys, for a restart that finds
// the files broken. `paths` are those of --config: a copy serves only the paths it was made from.
namespace penstock {

// Replaces the copy, unless it was made from these same files. After a failure the old one stays.
absl::Status SaveRules(const StateDir& directory, std::span<const std::string> paths,
                       std::span<const RuleFile> files);

// Compiles the copy. NOT_FOUND if there is none.
absl::StatusOr<std::shared_ptr<const RuleSet>> LoadSavedRules(const StateDir& directory,
                                                              std::span<const std::string> paths,
                                                              LoadOptions options);

}  // namespace penstock
