#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "service/base/time.h"
#include "service/observe/history/callers.h"
#include "service/rules/match/rule_set.h"

namespace penstock {

// The rules in force, and how loading them has gone.
struct RulesStatus {
  // The rules are null until the first load.
  std::shared_ptr<const RuleSet> rules;
  // With the key tables, for `callers` to name keys by. May be null.
  std::shared_ptr<const Overrides> overrides;
  std::shared_ptr<const CallerDirectory> callers = std::make_shared<CallerDirectory>(nullptr);
  // When the rules were loaded, on the wall clock.
  Micros loaded_at{};
  // The error of the last attempt to load, or empty if that succeeded.
  std::string error;
  // Whether `rules` are the last good ones from the state directory, and not from the files.
  bool from_saved_copy = false;
  int64_t loads = 0;
  int64_t failed_loads = 0;

  std::span<const Domain> domains() const {
    return rules == nullptr ? std::span<const Domain>() : rules->domains();
  }
};

}  // namespace penstock
