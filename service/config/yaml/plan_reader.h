#pragma once

#include <vector>

#include "service/config/yaml/file_reader.h"
#include "service/config/yaml/yaml.h"
#include "service/rules/spec/policy_spec.h"

namespace penstock {

// Reads the value of `plans`.
std::vector<PlanSpec> ReadPlans(FileReader& reader, const YamlNode& node);

// Reads the value of `trust`: a list of attributes, or a mapping from attributes to headers.
std::vector<TrustSpec> ReadTrust(FileReader& reader, const YamlNode& node);

}  // namespace penstock
