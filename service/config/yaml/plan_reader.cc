#include "service/config/yaml/plan_reader.h"

#include <array>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "service/config/yaml/limit_reader.h"
#include "service/rules/compile/limit_compiler.h"
#include "service/rules/limit_syntax.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

constexpr auto kPlanKeys = std::to_array<std::string_view>(
    {"limits", "limit", "algorithm", "burst", "burst_window", "slots", "queue"});

NamedLimitSpec ReadNamedLimit(FileReader& reader, const YamlEntry& entry) {
  const YamlNode& node = *entry.value;
  NamedLimitSpec limit = {.name = {entry.name, entry.key->line}};
  if (node.is_scalar() && ParseCount(reader.document().Text(node)).ok()) {
    limit.slots = reader.Scalar(node, entry.name);
  } else {
    limit.rates = ReadLimits(reader, node);
  }
  return limit;
}

PlanSpec ReadPlan(FileReader& reader, const YamlEntry& entry) {
  const YamlNode& node = *entry.value;
  PlanSpec plan = {.name = {entry.name, entry.key->line}};
  const Fields fields = node.is_mapping() ? reader.Mapping(node, "a plan") : Fields();
  if (fields.Find("concurrent") == nullptr)
    reader.RefuseUnknown(fields, kPlanKeys, Secrecy::kMayBeKey);
  const YamlNode* named = fields.Find("limits");
  if (named == nullptr || fields.Find("concurrent") != nullptr) {
    plan.limits = ReadLimits(reader, node);
    return plan;
  }
  const Fields entries = named->is_mapping() ? reader.Mapping(*named, "limits") : Fields();
  if (entries.size() == 0) {
    reader.Fail(*named, absl::StrCat("the limits of plan ", Quoted(entry.name),
                                     " need names, as in limits: {requests: 60/minute}"));
  }
  for (const YamlEntry& each : entries) plan.named.push_back(ReadNamedLimit(reader, each));
  const LimitSettings settings = ReadSettings(reader, fields);
  if (const YamlNode* limit = fields.Find("limit")) {
    plan.limits = ReadLimits(reader, *limit, settings);
  } else {
    RefuseSettings(settings, "limits; set it in one of them", reader.diagnostics());
  }
  return plan;
}

}  // namespace

std::vector<PlanSpec> ReadPlans(FileReader& reader, const YamlNode& node) {
  std::vector<PlanSpec> plans;
  for (const YamlEntry& entry : reader.Mapping(node, "plans")) {
    plans.push_back(ReadPlan(reader, entry));
  }
  return plans;
}

std::vector<TrustSpec> ReadTrust(FileReader& reader, const YamlNode& node) {
  std::vector<TrustSpec> trust;
  for (const YamlNode& item : reader.Items(node)) {
    if (!item.is_mapping()) {
      trust.push_back({.attribute = reader.Scalar(item, "an item of trust")});
      continue;
    }
    for (const auto& [name, key, value] : reader.Mapping(item, "trust")) {
      trust.push_back(
          {.attribute = {name, key->line},
           .header = reader.document().IsNull(*value) ? Text() : reader.Scalar(*value, name)});
    }
  }
  return trust;
}

}  // namespace penstock
