#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/rules/match/call_facts.h"
#include "service/rules/match/conditions.h"

namespace penstock {

// Narrows a policy's rules to the few that may match a call. It is a tree: each rule is stored
// under the terms of its rarest `when` condition, and a node with many rules is divided again by
// their next rarest condition.
class RuleIndex {
 public:
  using Conditions = std::span<const Condition>;

  RuleIndex() = default;

  // `rules` has the `when` of each rule.
  explicit RuleIndex(std::span<const Conditions> rules);

  // Replaces `candidates` with places in `rules`, ascending, that include every
  // rule whose conditions may hold.
  void Find(CallFacts& facts, std::vector<uint32_t>& candidates) const;

 private:
  // Most terms lead to one rule, which then needs no node.
  struct Child {
    // An index into `nodes_`, or into the rules if `is_rule` is set.
    uint32_t place = 0;
    bool is_rule = false;
  };

  struct Node {
    std::vector<uint32_t> rules;
    // The kinds of the children's terms.
    std::vector<ConditionKind> kinds;
    absl::flat_hash_map<Term, Child> children;
  };

  struct Unplaced;

  uint32_t Build(std::vector<Unplaced> rules, size_t depth);
  void Visit(const Node& node, CallFacts& facts, std::vector<uint32_t>& candidates) const;

  std::vector<Node> nodes_;
};

}  // namespace penstock
