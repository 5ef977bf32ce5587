#pragma once

#include <vector>

#include "service/base/digest.h"
#include "service/config/yaml/file_reader.h"
#include "service/rules/match/conditions.h"
#include "service/rules/match/policy_model.h"

namespace penstock {

// Reads a `when` or an `unless`, adding its terms to the model's vocabulary. The
// plans must have been read.
std::vector<Condition> ReadConditions(FileReader& reader, const YamlNode& node, PolicyModel& model);

// Reads a `per`.
std::vector<Dimension> ReadDimensions(FileReader& reader, const YamlNode& node);

// Reads an API key, or "sha256:" and its digest.
Digest ReadKey(FileReader& reader, const YamlNode& node, PolicyModel& model);

// Reads the name of a plan, and returns its place in the model.
uint16_t ReadPlanName(FileReader& reader, const YamlNode& node, const PolicyModel& model,
                      FileReader::Names names = FileReader::Names::kPublic);

}  // namespace penstock
