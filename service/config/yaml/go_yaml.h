#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <variant>
#include <vector>

#include "service/config/yaml/file_reader.h"

namespace google::protobuf {
class Struct;
}

// YAML as envoyproxy/ratelimit's library reads it: version 1.1, with Go's numbers.
namespace penstock {

// Null, a boolean, an integer, any other number, or text.
using GoScalar = std::variant<std::monostate, bool, int64_t, double, std::string_view>;

// Returns the typed value of `node`, which must be a scalar.
GoScalar ResolveScalar(const YamlDocument& document, const YamlNode& node);

// Returns a mapping's entries in order, with repeats. Merged entries stand where their `<<` does.
// Null is an empty mapping.
std::vector<YamlEntry> Assignments(FileReader& reader, const YamlNode& node, std::string_view what);

// Returns the last entry of each name, in order.
std::vector<YamlEntry> LastOfEach(const std::vector<YamlEntry>& entries);

// Returns the entries as a protobuf Struct, or null if there are none.
std::shared_ptr<const google::protobuf::Struct> ReadStruct(FileReader& reader,
                                                           const std::vector<YamlEntry>& entries);

}  // namespace penstock
