#include "service/rules/compile/price_compiler.h"

#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "service/algorithms/limit.h"
#include "service/rules/compile/condition_compiler.h"
#include "service/rules/limit_syntax.h"

namespace penstock {
namespace {

void BuildIndex(ConditionList& list) {
  list.index =
      RuleIndex(std::vector<RuleIndex::Conditions>(list.entries.begin(), list.entries.end()));
}

}  // namespace

uint64_t CompileCost(const Text& cost, Diagnostics& diagnostics) {
  const absl::StatusOr<int64_t> units = ParseCount(cost.text);
  if (units.ok() && *units <= kMaxCount) return static_cast<uint64_t>(*units);
  diagnostics.Fail(cost.line, absl::StrCat("cost must be a whole number from 0 to ", kMaxCount));
  return 0;
}

void CompilePrices(const PolicySpec& spec, PolicyModel& model, Diagnostics& diagnostics) {
  for (const std::vector<ConditionSpec>& entry : spec.exempt) {
    model.exempt.entries.push_back(CompileConditions(entry, model, diagnostics));
  }
  for (const CostSpec& entry : spec.costs) {
    if (entry.cost.empty()) diagnostics.Fail(entry.line, "cost is missing");
    if (entry.when.empty() && &entry != &spec.costs.back()) {
      diagnostics.Fail(entry.line, "an entry with no when prices every call, so it must come last");
    }
    model.costs.entries.push_back(CompileConditions(entry.when, model, diagnostics));
    model.prices.push_back(CompileCost(entry.cost, diagnostics));
  }
  if (!diagnostics.ok()) return;
  BuildIndex(model.exempt);
  BuildIndex(model.costs);
}

}  // namespace penstock
