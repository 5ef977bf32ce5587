#include "service/rules/match/rule_index.h"

#include <algorithm>
#include <utility>

namespace penstock {
namespace {

// So few rules are quicker to try than to look up.
constexpr size_t kMostTried = 4;
constexpr size_t kDeepest = 4;
// A rule with several lists is filed under at most this many combinations of them.
constexpr size_t kMostCombinations = 64;

}  // namespace

struct RuleIndex::Unfiled {
  uint32_t rule = 0;
  // Those that have not yet been used to file it.
  std::vector<const Condition*> conditions;
  // In how many nodes it is.
  size_t copies = 1;
};

RuleIndex::RuleIndex(std::span<const Conditions> rules) {
  std::vector<Unfiled> unfiled(rules.size());
  for (uint32_t i = 0; i < rules.size(); ++i) {
    unfiled[i].rule = i;
    for (const Condition& condition : rules[i]) unfiled[i].conditions.push_back(&condition);
  }
  Build(std::move(unfiled), 0);
}

uint32_t RuleIndex::Build(std::vector<Unfiled> rules, size_t depth) {
  const auto place = static_cast<uint32_t>(nodes_.size());
  nodes_.emplace_back();
  const bool divide = rules.size() > kMostTried && depth < kDeepest;

  absl::flat_hash_map<Term, size_t> uses;
  for (Unfiled& rule : rules) {
    std::erase_if(rule.conditions, [&](const Condition* condition) {
      const size_t terms = condition->terms.size();
      return !divide || (depth > 0 && rule.copies * terms > kMostCombinations);
    });
    for (const Condition* condition : rule.conditions) {
      for (const Term term : condition->terms) ++uses[term];
    }
  }
  const auto crowding = [&uses](const Condition* condition) {
    size_t most = 0;
    for (const Term term : condition->terms) most = std::max(most, uses.at(term));
    return most;
  };

  Node node;
  absl::flat_hash_map<Term, std::vector<Unfiled>> files;
  for (Unfiled& rule : rules) {
    if (rule.conditions.empty()) {
      node.rules.push_back(rule.rule);
      continue;
    }
    const Condition* rarest = std::ranges::min(rule.conditions, {}, crowding);
    std::erase(rule.conditions, rarest);
    rule.copies *= rarest->terms.size();
    for (const Term term : rarest->terms) files[term].push_back(rule);
    if (std::ranges::count(node.subjects, rarest->subject) == 0) {
      node.subjects.push_back(rarest->subject);
    }
  }
  for (auto& [term, file] : files) {
    node.children[term] = file.size() == 1 ? Child{.place = file.front().rule, .is_rule = true}
                                           : Child{.place = Build(std::move(file), depth + 1)};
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
  for (const Subject subject : node.subjects) {
    for (const Term term : facts.Terms(subject)) {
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
