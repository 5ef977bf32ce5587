#include "service/dashboard/data.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <nlohmann/json.hpp>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "service/rules/limit_syntax.h"

namespace penstock {
namespace {

using nlohmann::json;

constexpr size_t kCallersShown = 10;
constexpr size_t kRefusingRulesShown = 10;
constexpr size_t kRulesShown = 500;
constexpr size_t kWarningsShown = 20;

std::string Dump(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

json ToJson(const std::optional<CallerLimit>& rate) {
  if (!rate) return nullptr;
  const double minutes = std::chrono::duration<double, std::ratio<60>>(rate->period).count();
  return {{"text", FormatRate({.count = rate->count, .period = rate->period})},
          {"per_minute", static_cast<double>(rate->count) / minutes}};
}

json ToJson(const std::vector<NamedCaller>& callers) {
  json list = json::array();
  for (const auto& [id, usage] : callers) {
    list.push_back({{"id", absl::StrCat(id.digest.Hex(), "-", id.scope)},
                    {"domain", usage.domain},
                    {"kind", NameOf(usage.kind)},
                    {"name", usage.name},
                    {"label", usage.label},
                    {"limit", ToJson(usage.limit)},
                    {"allowed", usage.allowed},
                    {"refused", usage.refused}});
  }
  return list;
}

struct RuleRow {
  const Domain* domain;
  const Rule* rule;
  int64_t allowed;
  int64_t refused;
};

RuleRow RowOf(const Domain& domain, const Rule& rule, const AllCounters& counters) {
  const RuleCounters counted = counters.Of(rule);
  return {.domain = &domain,
          .rule = &rule,
          .allowed = counted.allowed,
          .refused = rule.shadow ? counted.shadow_refused : counted.refused};
}

json ToJson(const RuleRow& row) {
  return {{"domain", row.domain->name},
          {"name", row.rule->name},
          {"shadow", row.rule->shadow},
          {"allowed", row.allowed},
          {"refused", row.refused}};
}

json RefusingRules(const RulesStatus& status, const AllCounters& counters) {
  std::vector<RuleRow> rows;
  for (const Domain& domain : status.domains()) {
    for (const Rule* rule : domain.Rules()) {
      if (const RuleRow row = RowOf(domain, *rule, counters); row.refused > 0) rows.push_back(row);
    }
  }
  std::ranges::stable_sort(rows, std::greater(), &RuleRow::refused);
  json list = json::array();
  for (const RuleRow& row : rows) {
    if (list.size() < kRefusingRulesShown) list.push_back(ToJson(row));
  }
  return list;
}

}  // namespace

std::string OverviewJson(const RulesStatus& status, const AllCounters& counters, History& history,
                         int minutes) {
  DomainCounters calls;
  json rules = json::array();
  json plans = json::array();
  size_t rule_count = 0;
  for (const Domain& domain : status.domains()) {
    calls += counters.Of(domain);
    const DomainSummary summary = domain.Summarise();
    rule_count += summary.rules.size();
    for (const RuleSummary& rule : summary.rules) {
      if (rules.size() == kRulesShown) break;
      rules.push_back(ToJson(RowOf(domain, *rule.rule, counters)));
      rules.back()["summary"] = rule.Line();
    }
    for (const PlanSummary& plan : summary.plans) {
      if (plans.size() == kRulesShown) break;
      plans.push_back({{"domain", domain.name},
                       {"name", plan.name},
                       {"limit", plan.limit},
                       {"keys", plan.keys},
                       {"is_default", plan.is_default}});
    }
  }

  std::span<const std::string> warnings;
  if (status.rules != nullptr) warnings = status.rules->warnings();
  const auto top = status.callers->Top(history, {.minutes = minutes, .count = kCallersShown},
                                       status.overrides.get());
  return Dump({{"allowed", calls.allowed},
               {"refused", calls.refused},
               {"by_calls", ToJson(top.by_calls)},
               {"by_refusals", ToJson(top.by_refusals)},
               {"refusals", RefusingRules(status, counters)},
               {"rules", rules},
               {"plans", plans},
               {"rule_count", rule_count},
               {"loaded_at", CeilSeconds(status.loaded_at)},
               {"warnings", warnings.first(std::min(kWarningsShown, warnings.size()))},
               {"from_saved_copy", status.from_saved_copy},
               {"reload_error", status.error}});
}

std::string FindJson(const RulesStatus& status, History& history, std::string_view text) {
  return Dump({{"callers", ToJson(status.callers->Find(history, text, kCallersShown,
                                                       status.overrides.get()))}});
}

std::optional<std::string> HistoryJson(History& history, std::string_view id) {
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(id, '-');
  const std::optional<Digest> digest = Digest::FromHex(parts.first);
  uint64_t scope = 0;
  if (!digest || !absl::SimpleAtoi(parts.second, &scope)) return std::nullopt;

  json minutes = json::array();
  for (const MinuteUsage& minute : history.Minutes({.digest = *digest, .scope = scope})) {
    minutes.push_back({{"start", CeilSeconds(minute.start)},
                       {"allowed", minute.allowed},
                       {"refused", minute.refused},
                       {"limit", ToJson(minute.limit)},
                       {"exact", minute.exact}});
  }
  return Dump({{"minutes", minutes}});
}

}  // namespace penstock
