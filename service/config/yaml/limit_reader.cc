#include "service/config/yaml/limit_reader.h"

#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "service/rules/compile/limit_compiler.h"
#include "service/rules/limit_syntax.h"

namespace penstock {
namespace {

constexpr std::array<std::string_view, 6> kLimitKeys = {"limit",        "algorithm", "burst",
                                                        "burst_window", "slots",     "queue"};

// Lists nest no deeper than kMaxYamlDepth.
void AppendLimits(FileReader& reader, const YamlNode& node, const LimitSettings& settings,
                  std::vector<LimitSpec>& limits) {
  if (absl::EqualsIgnoreCase(reader.document().Text(node), "unlimited")) {
    RefuseSettings(settings, "an unlimited limit", reader.diagnostics());
  } else if (node.is_scalar()) {
    limits.push_back({.rate = reader.Scalar(node, "limit"), .settings = settings});
  } else if (node.is_list()) {
    if (node.size == 0) reader.Fail(node, "the list of limits is empty; for none write unlimited");
    for (const YamlNode& item : reader.Items(node)) AppendLimits(reader, item, settings, limits);
  } else {
    RefuseSettings(settings, "limits that have settings of their own", reader.diagnostics());
    const Fields fields = reader.Mapping(node, "a limit");
    if (const YamlNode* concurrent = fields.Find("concurrent")) {
      reader.Fail(*concurrent,
                  "concurrent belongs in a rule: write concurrent: plan.NAME there, and limits: "
                  "{NAME: 5} in the plan");
    }
    reader.RefuseUnknown(fields, kLimitKeys, Secrecy::kMayBeKey);
    if (const YamlNode* limit = fields.Find("limit")) {
      AppendLimits(reader, *limit, ReadSettings(reader, fields), limits);
    } else {
      reader.Fail(node, "limit is missing");
    }
  }
}

}  // namespace

LimitSettings ReadSettings(FileReader& reader, const Fields& fields) {
  LimitSettings settings;
  for (const auto& [name, field] : kLimitSettings) settings.*field = reader.Field(fields, name);
  return settings;
}

LimitListSpec ReadLimits(FileReader& reader, const YamlNode& node, const LimitSettings& settings) {
  LimitListSpec limits = {.line = node.line};
  AppendLimits(reader, node, settings, limits.items);
  return limits;
}

absl::StatusOr<std::vector<Limit>> ParseLimits(std::string_view yaml) {
  constexpr std::string_view kName = "limit";
  const absl::StatusOr<YamlDocument> document = YamlDocument::Parse(kName, yaml);
  absl::Status status = document.status();
  if (status.ok()) {
    Diagnostics diagnostics;
    diagnostics.set_origin(kName);
    FileReader reader(*document, diagnostics);
    std::vector<Limit> limits = CompileLimits(ReadLimits(reader, document->root()), diagnostics);
    if (diagnostics.ok()) return limits;
    status = diagnostics.status();
  }
  // A text of one line needs no line number.
  return absl::InvalidArgumentError(
      absl::StripPrefix(status.message(), absl::StrCat(kName, ":1: ")));
}

absl::StatusOr<std::vector<Limit>> ParseNamedLimit(std::string_view yaml) {
  const absl::StatusOr<int64_t> count = ParseCount(yaml);
  if (!count.ok()) return ParseLimits(yaml);
  const Limit slots = {.algorithm = Algorithm::kConcurrency, .count = *count};
  if (const absl::Status status = Validate(slots); !status.ok()) return status;
  return std::vector{slots};
}

}  // namespace penstock
