// The first line is a call's endpoint, and the rest a rule file to ask about it.

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_split.h"
#include "service/base/clock.h"
#include "service/config/yaml/rule_file.h"
#include "service/rules/match/rule_set.h"
#include "service/rules/match/target.h"

namespace penstock {
namespace {

void CheckPath(std::string_view target) {
  for (const Reading reading : {Reading::kUsual, Reading::kLoose, Reading::kLiteral}) {
    std::string path;
    NormalisePath(SplitTarget(target).path, reading, /*ignore_case=*/false, path);
    CHECK(path.starts_with('/'));
    if (path == "/") continue;
    for (const std::string_view segment : absl::StrSplit(std::string_view(path).substr(1), '/')) {
      CHECK(!segment.empty() && segment != "." && segment != "..");
    }
  }
}

// Match asks the index, and Explain tries every rule.
void CheckPolicy(const Policy& policy, const Call& call) {
  PolicyMatch match;
  policy.Match(call, Policy::Select::kMatching, nullptr, SystemClock(), match);
  std::set<const Rule*> applied;
  for (const AppliedLimit& each : match.limits) {
    CHECK_OK(Validate(*each.limit));
    applied.insert(each.rule);
  }
  for (const RuleExplanation& each : policy.Explain(call, nullptr, SystemClock())) {
    CHECK_EQ(each.applies, applied.contains(each.rule));
  }
}

void Check(std::string_view input) {
  const std::pair<std::string_view, std::string> parts =
      absl::StrSplit(input, absl::MaxSplits('\n', 1));
  const std::vector<Attribute> entries = {{"path", parts.first}, {"remote_address", "192.0.2.1"}};
  Call call = {.key = "demo-pro", .ip = "192.0.2.1", .path = parts.first, .attributes = entries};
  SetEndpoint(parts.first, call);
  CheckPath(call.path);

  const RuleFile file = {.path = "fuzz", .text = parts.second};
  const auto rules = CompileRules({&file, 1});
  if (!rules.ok()) {
    CHECK(rules.status().message().starts_with("fuzz:"));
    return;
  }
  const Domain& domain = (*rules)->domains().front();
  const size_t built_in_rules = domain.policy ? 2 : 1;
  CHECK_EQ(domain.Summarise().rules.size() + built_in_rules, domain.Rules().size());
  if (domain.policy) {
    CheckPolicy(*domain.policy, call);
  } else if (const DescriptorRule* rule = domain.descriptors->Match(entries).rule) {
    CHECK_EQ(rule->path.size(), entries.size());
  }
}

}  // namespace
}  // namespace penstock

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  penstock::Check(std::string(data, data + size));
  return 0;
}
