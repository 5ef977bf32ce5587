#include "service/rules/compile/trust_compiler.h"

#include <algorithm>
#include <array>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

// These parts of a call never arrive as attributes.
constexpr auto kBuiltIn = std::to_array<std::string_view>(
    {"key", "ip", "remote_address", "endpoint", "path", "method", "query", "listed"});

bool IsCustomAttribute(const PolicyModel& model, std::string_view name) {
  const Dimension dimension = {.kind = Dimension::Kind::kAttribute, .name = std::string(name)};
  return model.vocabulary.attributes.contains(name) ||
         std::ranges::any_of(model.rules, [&](const PolicyRule& rule) {
           return std::ranges::count(rule.per, dimension) > 0;
         });
}

// Checks an entry that is none of kVouchedAttributes.
void CheckCustom(const TrustSpec& entry, std::string_view name, const PolicyModel& model,
                 Diagnostics& diagnostics) {
  const uint32_t line = entry.attribute.line;
  const bool is_used = IsCustomAttribute(model, name);
  if (!is_used && std::ranges::count(kBuiltIn, name) > 0) {
    diagnostics.Fail(line, absl::StrCat(Quoted(name), " needs no trust",
                                        name == "key" ? "; name its header in key_header" : ""));
  } else if (!is_used && (entry.header.empty() || NearestSpelling(name, kVouchedAttributes))) {
    diagnostics.FailUnknown(entry.attribute, "attribute", kVouchedAttributes);
  } else if (!is_used) {
    diagnostics.Warn(line, absl::StrCat("no rule uses the attribute ", Quoted(name)));
  }
}

}  // namespace

std::string CompileHeader(const Text& header, std::string_view what, Diagnostics& diagnostics) {
  const auto fits = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  if (!std::ranges::all_of(header.text, fits)) {
    diagnostics.Fail(header.line,
                     absl::StrCat(what, " must be the name of a header, such as X-Api-Key"));
  }
  return absl::AsciiStrToLower(header.text);
}

void CompileTrust(const PolicySpec& spec, PolicyModel& model, Diagnostics& diagnostics) {
  for (size_t i = 0; i < kVouchedAttributes.size(); ++i) {
    if (IsCustomAttribute(model, kVouchedAttributes[i])) model.trust[i] = Trust::kCustom;
  }
  absl::flat_hash_set<std::string_view> names;
  for (const TrustSpec& entry : spec.trust) {
    const std::string_view name = absl::StripPrefix(entry.attribute.text, "attributes.");
    if (!names.insert(name).second) {
      diagnostics.Fail(entry.attribute.line, absl::StrCat("trust has ", Quoted(name), " twice"));
    }
    const auto* vouched = std::ranges::find(kVouchedAttributes, entry.attribute.text);
    if (vouched == kVouchedAttributes.end()) {
      CheckCustom(entry, name, model, diagnostics);
    } else {
      model.trust[vouched - kVouchedAttributes.begin()] = Trust::kTrusted;
    }
    if (entry.header.empty()) continue;
    model.trusted_headers.push_back(
        {.attribute = std::string(name),
         .header = CompileHeader(entry.header, "each value in trust", diagnostics)});
  }
}

}  // namespace penstock
