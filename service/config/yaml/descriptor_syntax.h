#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "service/config/yaml/file_reader.h"

// A descriptor file as written, decoded with envoyproxy/ratelimit's types and
// leniencies. Everything points into the reader's document.
namespace penstock {

struct WrittenFile {
  std::string_view domain;
  std::span<const YamlNode> descriptors;
  bool count_refused = true;
  bool headers = false;
};

struct WrittenRateLimit {
  const YamlNode* node = nullptr;
  std::optional<int64_t> requests_per_unit;
  const YamlNode* unit = nullptr;
  bool unlimited = false;
  std::string_view name;
  std::vector<std::string_view> replaces;
  // `window`, `algorithm` and its settings.
  std::vector<YamlEntry> additions;
};

struct WrittenDescriptor {
  std::string_view key;
  std::string_view value;
  std::optional<WrittenRateLimit> rate_limit;
  std::span<const YamlNode> descriptors;
  bool shadow_mode = false;
  bool quota_mode = false;
  bool detailed_metric = false;
  bool value_to_metric = false;
  bool share_threshold = false;
  std::vector<YamlEntry> metadata;
};

// Also checks the names and the kinds of value throughout the file.
WrittenFile DecodeFile(FileReader& reader);

WrittenDescriptor DecodeDescriptor(FileReader& reader, const YamlNode& node);

}  // namespace penstock
