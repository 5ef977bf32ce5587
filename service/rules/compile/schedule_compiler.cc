#include "service/rules/compile/schedule_compiler.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "service/algorithms/time_zones.h"
#include "service/rules/billing_anchor.h"
#include "service/rules/spelling.h"

namespace penstock {

ZoneId CompileZone(const Text& name, ZoneId otherwise, Diagnostics& diagnostics) {
  if (name.empty()) return otherwise;
  if (const std::optional<ZoneId> zone = FindZone(name.text)) return *zone;
  // An offset has no near spelling, and the Etc/GMT zones have its sign the other way round.
  const bool is_offset = name.text.find_first_of("0123456789") != std::string_view::npos;
  diagnostics.Fail(
      name.line,
      absl::StrCat("unknown timezone ", Quoted(name.text),
                   is_offset
                       ? "; write an IANA name, such as Europe/Berlin"
                       : absl::StrCat("; did you mean ",
                                      Quoted(NearestZoneName(name.text, EditDistance)), "?")));
  return otherwise;
}

void CompileSchedule(const RuleSpec& spec, ZoneId file_zone, PolicyRule& rule,
                     Diagnostics& diagnostics) {
  rule.zone = CompileZone(spec.timezone, file_zone, diagnostics);
  rule.follows_anchor = std::ranges::any_of(rule.per, [](const Dimension& each) {
    return each.kind == Dimension::Kind::kKey || each.kind == Dimension::Kind::kWorkspace;
  });
  if (!spec.timezone.empty() && !rule.limits.empty() &&
      std::ranges::none_of(rule.limits, TakesSchedule)) {
    diagnostics.Warn(spec.timezone.line,
                     "timezone has no effect here; it moves only a fixed window of one day, week, "
                     "month or year");
  }
}

void CompileAnchor(const KeySpec& spec, const Digest& key, PolicyModel& model,
                   Diagnostics& diagnostics) {
  if (spec.billing_anchor.empty()) return;
  const BillingAnchor anchor = diagnostics.Parse(spec.billing_anchor, ParseBillingAnchor);
  if (spec.workspace.empty()) {
    model.key_anchors.emplace(key, anchor);
    return;
  }
  const BillingAnchor first =
      model.workspace_anchors.try_emplace(spec.workspace.text, anchor).first->second;
  if (first != anchor) {
    diagnostics.Fail(spec.billing_anchor.line,
                     absl::StrCat("an earlier key of this workspace has billing_anchor ",
                                  FormatBillingAnchor(first), "; a workspace has only one"));
  }
}

}  // namespace penstock
