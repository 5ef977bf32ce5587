#include "service/tools/simulate/descriptor_template.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

std::string_view Call::* FieldNamed(std::string_view name) {
  if (name == "key") return &Call::key;
  if (name == "ip") return &Call::ip;
  if (name == "method") return &Call::method;
  if (name == "path") return &Call::path;
  return nullptr;
}

}  // namespace

absl::StatusOr<DescriptorTemplate> DescriptorTemplate::Parse(std::string_view text) {
  DescriptorTemplate result;
  for (const std::string_view part : absl::StrSplit(text, ',')) {
    auto [name, value] = std::pair<std::string_view, std::string_view>(
        absl::StrSplit(part, absl::MaxSplits('=', 1)));
    const bool in_braces = value.starts_with('{') && value.ends_with('}');
    if (in_braces) value = value.substr(1, value.size() - 2);
    if (name.empty() || value.empty() || value.find_first_of("{}") != std::string_view::npos) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(part), " is not of the form name=value or name={field}"));
    }
    result.entries_.push_back({.name = std::string(name),
                               .text = std::string(value),
                               .is_literal = !in_braces,
                               .field = in_braces ? FieldNamed(value) : nullptr});
  }
  return result;
}

std::vector<std::string> DescriptorTemplate::attributes() const {
  std::vector<std::string> names;
  for (const Entry& entry : entries_) {
    if (!entry.is_literal && entry.field == nullptr) names.push_back(entry.text);
  }
  return names;
}

bool DescriptorTemplate::Fill(const Call& call, std::vector<Attribute>& entries) const {
  entries.clear();
  for (const Entry& entry : entries_) {
    std::string_view value = entry.text;
    if (!entry.is_literal) {
      value = entry.field != nullptr ? call.*entry.field : FindAttribute(call, entry.text);
    }
    if (value.empty()) return false;
    entries.push_back({.name = entry.name, .value = value});
  }
  return true;
}

}  // namespace penstock
