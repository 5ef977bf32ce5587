#include <nlohmann/json.hpp>

#include "absl/time/time.h"
#include "service/base/clock.h"
#include "service/tools/cli/json.h"
#include "service/tools/cli/simulation_report.h"

namespace penstock {
namespace {

constexpr size_t kMaxBins = 120;

Json When(const SimulationReport& report, Micros at) {
  if (!report.recording) return Seconds(at - ManualClock::kDefaultStart);
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E*SZ", absl::FromUnixMicros(at.count()),
                          absl::UTCTimeZone());
}

Json WithRefusals(Json json, const SimulationReport& report, const Occurrences& refusals) {
  const bool any = refusals.count > 0;
  json["refused"] = refusals.count;
  json["first_at"] = any ? When(report, refusals.first_at) : nullptr;
  json["last_at"] = any ? When(report, refusals.last_at) : nullptr;
  if (report.recording) json["first_line"] = any ? Json(refusals.first_line) : nullptr;
  return json;
}

Json ToJson(const SimulationReport& report, const CallerTally& tally) {
  Json top = Json::array();
  for (const auto& [caller, plan, plan_source, rule, shadow, refusals] : tally.Top(report.top)) {
    top.push_back(WithRefusals({{"caller", caller},
                                {"plan", plan},
                                {"plan_source", plan_source},
                                {"rule", rule},
                                {"shadow", shadow}},
                               report, refusals));
  }
  return {{"count", tally.size()}, {"exact", tally.exact()}, {"top", top}};
}

Json ToJson(const SimulationReport& report, const Timeline& timeline) {
  Json json = {{"start", When(report, timeline.start())},
               {"bin_seconds", Seconds(timeline.width())}};
  for (const Timeline::Bin& bin : timeline.bins()) {
    json["allowed"].push_back(bin.allowed);
    json["refused"].push_back(bin.refused);
  }
  return json;
}

Json ToJson(const SimulationReport& report, const Simulation& simulation) {
  const SimulationResults& results = simulation.results();
  Json rules = Json::array();
  for (const RuleTally& tally : results.rules) {
    rules.push_back(WithRefusals({{"rule", tally.rule->name},
                                  {"shadow", tally.rule->shadow},
                                  {"applied", tally.applied},
                                  {"skipped", tally.skipped}},
                                 report, tally.refusals));
  }
  return {{"domain", simulation.domain().name},
          {"calls", results.calls.count},
          {"allowed", results.calls.count - results.refused},
          {"refused", results.refused},
          {"unlimited", results.unlimited},
          {"shadow_refused", results.shadow_refused},
          {"delayed", results.delayed},
          {"longest_delay_seconds", Seconds(results.longest_delay)},
          {"evictions", simulation.evictions()},
          {"rules", rules},
          {"callers", ToJson(report, results.callers)},
          {"timeline", ToJson(report, results.timeline.Coarsened(kMaxBins))}};
}

Json ToJson(const LineCount& lines) {
  return {{"count", lines.count},
          {"first_line", lines.count > 0 ? Json(lines.first_line) : nullptr}};
}

Json ToJson(const SimulationReport& report, const RecordingSummary& recording) {
  Json json = {{"format", NameOf(recording.format)}, {"lines", recording.lines}};
  for (const auto& [part, column] : recording.columns) json["columns"][part] = column;
  json["unreadable"] = ToJson(recording.unreadable);
  json["unreadable"]["lines"] = Json::array();
  for (const auto& [line, cause] : report.unreadable_lines) {
    json["unreadable"]["lines"].push_back({{"line", line}, {"cause", cause}});
  }
  json["late"] = ToJson(recording.late);
  json["odd_addresses"] = ToJson(recording.odd_addresses);
  return json;
}

}  // namespace

void PrintReportAsJson(const SimulationReport& report) {
  const Comparison& comparison = *report.comparison;
  Json json = ToJson(report, comparison.baseline());
  if (report.recording) json["input"] = ToJson(report, *report.recording);
  if (const Simulation* candidate = comparison.candidate()) {
    Json compare = ToJson(report, *candidate);
    if (report.paired) {
      compare["newly_refused"] = comparison.newly_refused().total();
      compare["newly_refused_callers"] = ToJson(report, comparison.newly_refused());
      compare["newly_allowed"] = comparison.newly_allowed().total();
      compare["newly_allowed_callers"] = ToJson(report, comparison.newly_allowed());
    }
    json["compare"] = compare;
  }
  PrintJson(json);
}

}  // namespace penstock
