#pragma once

#include "service/config/yaml/file_reader.h"
#include "service/rules/match/policy_model.h"

namespace penstock {

// Reads `plans`, `default_plan` and `keys` from the top of a policy.
void ReadPlansAndKeys(FileReader& reader, const Fields& top, PolicyModel& model);

}  // namespace penstock
