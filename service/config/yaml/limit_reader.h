#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

#include "service/algorithms/limit.h"
#include "service/config/yaml/file_reader.h"

namespace penstock {

// The most limits that one plan, key or rule may stack.
inline constexpr size_t kMaxStackedLimits = 8;

// The keys that go with `limit`.
inline constexpr std::array<std::string_view, 5> kLimitSettings = {
    "algorithm", "burst", "burst_window", "slots", "queue"};

// The `algorithm` among `fields`, or `otherwise`.
Algorithm ReadAlgorithm(FileReader& reader, const Fields& fields, Algorithm otherwise);

// Sets in `limit` the rest of kLimitSettings, refusing those of other algorithms.
void ReadSettings(FileReader& reader, const Fields& fields, Limit& limit);

// Fails if `fields` has one of kLimitSettings. `context` ends the message.
void RefuseSettings(FileReader& reader, const Fields& fields, std::string_view context);

// Fails at `node` unless the limit is valid.
void CheckLimit(FileReader& reader, const YamlNode& node, const Limit& limit);

// Reads a rate, `unlimited`, a mapping with `limit`, or a list of those.
// `settings` are the fields beside `node`, which apply to each bare rate.
std::vector<Limit> ReadLimits(FileReader& reader, const YamlNode& node, const Fields& settings);

// The same from YAML text of its own, such as "{limit: 5/s, burst: 10}".
absl::StatusOr<std::vector<Limit>> ParseLimits(std::string_view yaml);

}  // namespace penstock
