#include "service/rules/match/rule_index.h"

#include <algorithm>
#include <utility>

namespace penstock {
namespace {

// Up to this many rules are quicker to try one by one than to look up.
constexpr size_t kMostTried = 4;
constexpr size_t kDeepest = 4;
// A rule with several lists of values is stored under at most this many combinations of them.
constexpr size_t kMostCombinations = 64;

}  // namespace

struct RuleIndex::Unplaced {
  uint32_t rule = 0;
  // The conditions that have not yet been used to place the rule.
  std::vector<const Condition*> conditions;
  // How many nodes hold the rule.
  size_t copies = 1;
};

RuleIndex::RuleIndex(std::span<const Conditions> rules) {
  std::vector<Unplaced> unplaced(rules.size());
  for (uint32_t i = 0; i < rules.size(); ++i) {
    unplaced[i].rule = i;
    for (const Condition& condition : rules[i]) unplaced[i].conditions.push_back(&condition);
  }
  Build(std::move(unplaced), 0);
}

uint32_t RuleIndex::Build(std::vector<Unplaced> rules, size_t depth) {
  const auto place = static_cast<uint32_t>(nodes_.size());
  nodes_.emplace_back();
  const bool divide = rules.size() > kMostTried && depth < kDeepest;

  absl::flat_hash_map<Term, size_t> uses;
  for (Unplaced& rule : rules) {
    std::erase_if(rule.conditions, [&](const Condition* condition) {
      const size_t terms = condition->terms.size();
      return !divide || (depth > 0 && rule.copies * terms > kMostCombinations);
    });
    for (const Condition* condition : rule.conditions) {
      for (const Term term : condition->terms) ++uses[term];
    }
  }
  const auto most_uses = [&uses](const Condition* condition) {
    size_t most = 0;
    for (const Term term : condition->terms) most = std::max(most, uses.at(term));
    return most;
  };

  Node node;
  absl::flat_hash_map<Term, std::vector<Unplaced>> groups;
  for (Unplaced& rule : rules) {
    if (rule.conditions.empty()) {
      node.rules.push_back(rule.rule);
      continue;
    }
    const Condition* rarest = std::ranges::min(rule.conditions, {}, most_uses);
    std::erase(rule.conditions, rarest);
    rule.copies *= rarest->terms.size();
    for (const Term term : rarest->terms) groups[term].push_back(rule);
    if (std::ranges::count(node.kinds, rarest->kind) == 0) {
      node.kinds.push_back(rarest->kind);
    }
  }
  for (auto& [term, group] : groups) {
    node.children[term] = group.size() == 1 ? Child{.place = group.front().rule, .is_rule = true}
                                            : Child{.place = Build(std::move(group), depth + 1)};
  }
  nodes_[place] = std::move(node);
  return place;
}

void RuleIndex::Find(CallFacts& facts, std::vector<uint32_t>& candidates) const {
  candidates.clear();
  Visit(nodes_.front(), facts, candidates);
  if (candidates.size() == nodes_.front().rules.size()) return;
  std::ranges::sort(candidates);
  candidates.erase(std::ranges::unique(candidates).begin(), candidates.end());
}

void RuleIndex::Visit(const Node& node, CallFacts& facts, std::vector<uint32_t>& candidates) const {
  for (const uint32_t rule : node.rules) candidates.push_back(rule);
  for (const ConditionKind kind : node.kinds) {
    for (const Term term : facts.Terms(kind)) {
      const auto child = node.children.find(term);
      if (child == node.children.end()) continue;
      if (child->second.is_rule) {
        candidates.push_back(child->second.place);
      } else {
        Visit(nodes_[child->second.place], facts, candidates);
      }
    }
  }
}

}  // namespace penstock
