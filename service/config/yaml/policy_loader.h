#pragma once

#include <memory>
#include <string>

#include "service/config/yaml/file_reader.h"
#include "service/rules/match/policy.h"

namespace penstock {

// Whether the file is a policy, and not a descriptor file.
bool IsPolicy(const YamlDocument& document);

// Compiles the reader's file and sets `domain`. Null if the reader has failed.
std::unique_ptr<const Policy> LoadPolicy(FileReader& reader, std::string& domain);

}  // namespace penstock
