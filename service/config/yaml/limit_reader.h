#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "service/algorithms/limit.h"
#include "service/config/yaml/file_reader.h"
#include "service/rules/spec/limit_spec.h"

namespace penstock {

// Reads those of `fields` that are settings of a limit.
LimitSettings ReadSettings(FileReader& reader, const Fields& fields);

// Reads a rate, `unlimited`, a mapping with `limit`, or a list of those. `settings` stand beside
// `node`, and apply to each bare rate.
LimitListSpec ReadLimits(FileReader& reader, const YamlNode& node,
                         const LimitSettings& settings = {});

// Reads and compiles limits from YAML text of their own, such as "{limit: 5/s, burst: 10}".
absl::StatusOr<std::vector<Limit>> ParseLimits(std::string_view yaml);

// Like ParseLimits, for an entry of a plan's `limits`: a bare count is a number of slots.
absl::StatusOr<std::vector<Limit>> ParseNamedLimit(std::string_view yaml);

}  // namespace penstock
