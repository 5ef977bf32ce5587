#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "service/base/clock.h"
#include "service/rules/compile/load_options.h"
#include "service/rules/match/rule_set.h"

namespace penstock {

// Compiles `text` as "rules.yaml", or ends the test binary.
std::shared_ptr<const RuleSet> MustCompile(std::string_view text, const LoadOptions& options = {});

// The message with which `text` is refused, or "loaded".
std::string ErrorOf(std::string_view text);

// A call to `endpoint` with no key.
Call At(std::string_view endpoint);

// A policy of the domain "api", with ways to ask it.
class TestPolicy {
 public:
  explicit TestPolicy(std::string_view body);

  const Policy& policy() const { return *rules_->Find("api")->policy; }

  // Lasts until the next match.
  const PolicyMatch& Match(const Call& call, Policy::Select select = Policy::Select::kMatching);

  // The rules that apply, joined by spaces.
  std::string Rules(const Call& call, Policy::Select select = Policy::Select::kMatching);

  // The limits that apply, as DescribeLimits writes them.
  std::string Limits(const Call& call);

  // Of the first limit that applies.
  std::string Bucket(const Call& call);

  KeyOverrides& overrides() { return overrides_; }
  ManualClock& clock() { return clock_; }

 private:
  std::shared_ptr<const RuleSet> rules_;
  KeyOverrides overrides_;
  ManualClock clock_;
  PolicyMatch match_;
};

}  // namespace penstock
