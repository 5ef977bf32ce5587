#include "service/rules/match/prices.h"

#include <algorithm>
#include <span>

namespace penstock {
namespace {

enum class Holds : uint8_t { kNever, kSometimes, kAlways };

// Tests an entry on one reading of the path, which has the terms `endpoints`. The entry holds only
// sometimes if that depends on which occurrence of a query parameter a server takes.
Holds Test(std::span<const Condition> when, std::span<const Term> endpoints, CallFacts& facts) {
  Holds holds = Holds::kAlways;
  for (const Condition& condition : when) {
    if (condition.kind == ConditionKind::kEndpoint) {
      if (std::ranges::find_first_of(endpoints, condition.terms) == endpoints.end()) {
        return Holds::kNever;
      }
    } else if (facts.FirstTerm(condition) == 0) {
      return Holds::kNever;
    } else if (!facts.MustHold(condition)) {
      holds = Holds::kSometimes;
    }
  }
  return holds;
}

}  // namespace

const std::vector<Condition>* FindExemption(const PolicyModel& model, CallFacts& facts,
                                            std::vector<uint32_t>& candidates) {
  if (model.exempt.entries.empty()) return nullptr;
  model.exempt.index.Find(facts, candidates);
  for (const uint32_t place : candidates) {
    if (facts.Exempts(model.exempt.entries[place])) return &model.exempt.entries[place];
  }
  return nullptr;
}

uint64_t FindPrice(const PolicyModel& model, CallFacts& facts, std::vector<uint32_t>& candidates) {
  if (model.prices.empty()) return 1;
  model.costs.index.Find(facts, candidates);
  uint64_t highest = 0;
  facts.ForEachEndpointReading([&](std::span<const Term> endpoints) {
    for (const uint32_t place : candidates) {
      const Holds holds = Test(model.costs.entries[place], endpoints, facts);
      if (holds != Holds::kNever) highest = std::max(highest, model.prices[place]);
      if (holds == Holds::kAlways) return;
    }
    highest = std::max<uint64_t>(highest, 1);
  });
  return highest;
}

}  // namespace penstock
