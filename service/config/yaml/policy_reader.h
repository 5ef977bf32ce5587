#pragma once

#include "service/config/yaml/file_reader.h"
#include "service/config/yaml/yaml.h"
#include "service/rules/spec/policy_spec.h"

namespace penstock {

// Whether the file is a policy, and not a descriptor file.
bool IsPolicy(const YamlDocument& document);

// `reader` must outlive the result, whose keys are read only as they are compiled.
PolicySpec ReadPolicy(FileReader& reader);

}  // namespace penstock
