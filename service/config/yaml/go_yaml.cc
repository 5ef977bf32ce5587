#include "service/config/yaml/go_yaml.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "google/protobuf/struct.pb.h"

namespace penstock {
namespace {

constexpr std::array<std::string_view, 11> kTrue = {"y",    "Y",    "yes", "Yes", "YES", "true",
                                                    "True", "TRUE", "on",  "On",  "ON"};
constexpr std::array<std::string_view, 11> kFalse = {"n",     "N",     "no",  "No",  "NO", "false",
                                                     "False", "FALSE", "off", "Off", "OFF"};

// `digits` has no sign. A leading zero makes it octal.
std::optional<int64_t> ParseInteger(std::string_view digits, bool negative) {
  int base = digits.starts_with('0') ? 8 : 10;
  if (base == 8 && digits.size() > 2 && absl::ascii_isalpha(digits[1])) {
    const char letter = absl::ascii_tolower(digits[1]);
    if (letter == 'x') {
      base = 16;
    } else if (letter == 'b') {
      base = 2;
    } else if (letter != 'o') {
      return std::nullopt;
    }
    digits.remove_prefix(2);
  }
  uint64_t magnitude = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), magnitude, base);
  const uint64_t most = uint64_t{INT64_MAX} + (negative ? 1 : 0);
  if (error != std::errc() || end != digits.end() || magnitude > most) return std::nullopt;
  return static_cast<int64_t>(negative ? -magnitude : magnitude);
}

GoScalar ResolveNumber(std::string_view text) {
  const std::string number = absl::StrReplaceAll(text, {{"_", ""}});
  std::string_view digits = number;
  const bool negative = absl::ConsumePrefix(&digits, "-");
  if (!negative) absl::ConsumePrefix(&digits, "+");
  if (const std::optional<int64_t> integer = ParseInteger(digits, negative)) return *integer;

  double value = 0;
  if (digits == ".inf" || digits == ".Inf" || digits == ".INF") {
    value = std::numeric_limits<double>::infinity();
  } else if (text == ".nan" || text == ".NaN" || text == ".NAN") {
    value = std::numeric_limits<double>::quiet_NaN();
  } else {
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    if (digits.find_first_of("0123456789.") != 0 || error != std::errc() || end != digits.end()) {
      return text;
    }
  }
  return negative ? -value : value;
}

// These nest no deeper than kMaxYamlDepth.
void AppendAssignments(FileReader& reader, const YamlNode& node, std::string_view what,
                       std::vector<YamlEntry>& entries) {
  if (!node.is_mapping()) {
    reader.Fail(node, absl::StrCat(what, " must be a mapping (name: value)"));
    return;
  }
  const std::span<const YamlNode> children = reader.document().Children(node);
  for (size_t i = 0; i < children.size(); i += 2) {
    const YamlNode& key = children[i];
    if (!key.is_scalar()) reader.Fail(key, "a name must be one value");
    if (!reader.document().IsMergeKey(key)) {
      entries.push_back({reader.document().Text(key), &key, &children[i + 1]});
      continue;
    }
    for (const YamlNode& source : reader.Items(children[i + 1]) | std::views::reverse) {
      AppendAssignments(reader, source, "what << merges", entries);
    }
  }
}

void SetValue(FileReader& reader, const YamlNode& node, google::protobuf::Value& value);

void SetFields(FileReader& reader, const std::vector<YamlEntry>& entries,
               google::protobuf::Struct& fields) {
  for (const YamlEntry& entry : LastOfEach(entries)) {
    SetValue(reader, *entry.value, (*fields.mutable_fields())[entry.name]);
  }
}

void SetValue(FileReader& reader, const YamlNode& node, google::protobuf::Value& value) {
  if (node.is_mapping()) {
    SetFields(reader, Assignments(reader, node, "metadata"), *value.mutable_struct_value());
    return;
  }
  if (node.is_list()) {
    google::protobuf::ListValue& list = *value.mutable_list_value();
    for (const YamlNode& item : reader.Items(node)) SetValue(reader, item, *list.add_values());
    return;
  }
  const GoScalar scalar = ResolveScalar(reader.document(), node);
  if (const auto* flag = std::get_if<bool>(&scalar)) {
    value.set_bool_value(*flag);
  } else if (const auto* integer = std::get_if<int64_t>(&scalar)) {
    value.set_number_value(static_cast<double>(*integer));
  } else if (const auto* number = std::get_if<double>(&scalar)) {
    value.set_number_value(*number);
  } else if (const auto* text = std::get_if<std::string_view>(&scalar)) {
    value.set_string_value(*text);
  } else {
    value.set_null_value(google::protobuf::NULL_VALUE);
  }
}

}  // namespace

GoScalar ResolveScalar(const YamlDocument& document, const YamlNode& node) {
  const std::string_view text = document.Text(node);
  if (node.kind != YamlDocument::Kind::kPlain) return text;
  if (document.IsNull(node)) return {};
  if (text.find_first_of("+-.0123456789") == 0) return ResolveNumber(text);
  if (std::ranges::count(kTrue, text) > 0) return true;
  if (std::ranges::count(kFalse, text) > 0) return false;
  return text;
}

std::vector<YamlEntry> Assignments(FileReader& reader, const YamlNode& node,
                                   std::string_view what) {
  std::vector<YamlEntry> entries;
  if (!reader.document().IsNull(node)) AppendAssignments(reader, node, what, entries);
  return entries;
}

std::vector<YamlEntry> LastOfEach(const std::vector<YamlEntry>& entries) {
  absl::flat_hash_set<std::string_view> seen;
  std::vector<YamlEntry> last;
  for (const YamlEntry& entry : entries | std::views::reverse) {
    if (seen.insert(entry.name).second) last.push_back(entry);
  }
  std::ranges::reverse(last);
  return last;
}

std::shared_ptr<const google::protobuf::Struct> ReadStruct(FileReader& reader,
                                                           const std::vector<YamlEntry>& entries) {
  if (entries.empty()) return nullptr;
  auto fields = std::make_shared<google::protobuf::Struct>();
  SetFields(reader, entries, *fields);
  return fields;
}

}  // namespace penstock
