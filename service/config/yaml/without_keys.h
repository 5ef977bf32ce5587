#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "service/config/yaml/rule_file.h"
#include "service/rules/match/rule_set.h"

namespace penstock {

// Rewrites a rule file that compiles, with a digest in place of each API key and of each
// descriptor value that may be one. Comments and the names of anchors are left out.
// Compiled with LoadOptions::digest_values, the result gives the same verdicts and buckets.
absl::StatusOr<std::string> WithoutKeys(const RuleFile& file);

}  // namespace penstock
