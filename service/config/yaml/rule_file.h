#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "service/rules/compile/load_options.h"
#include "service/rules/match/rule_set.h"

namespace penstock {

// Of all rule files together.
inline constexpr size_t kMaxRuleBytes = size_t{256} << 20;

struct RuleFile {
  std::string path;
  std::string text;
};

// An error reads "file:line: cause", with the nearest valid spelling.
absl::StatusOr<std::shared_ptr<const RuleSet>> CompileRules(std::span<const RuleFile> files,
                                                            const LoadOptions& options = {});

// The error for passing kMaxRuleBytes at this file.
absl::Status TooManyRuleBytes(std::string_view path);

}  // namespace penstock
