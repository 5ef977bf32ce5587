#include "tests/rules/rules_fixture.h"

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "service/config/yaml/rule_file.h"
#include "service/rules/limit_syntax.h"

namespace penstock {

std::shared_ptr<const RuleSet> MustCompile(std::string_view text, const LoadOptions& options) {
  const RuleFile file = {.path = "rules.yaml", .text = std::string(text)};
  const auto rules = CompileRules({&file, 1}, options);
  CHECK_OK(rules.status());
  return *rules;
}

std::string ErrorOf(std::string_view text) {
  const RuleFile file = {.path = "rules.yaml", .text = std::string(text)};
  const auto rules = CompileRules({&file, 1});
  return rules.ok() ? "loaded" : std::string(rules.status().message());
}

Call At(std::string_view endpoint) {
  Call call;
  CHECK(SetEndpoint(endpoint, call)) << endpoint;
  return call;
}

TestPolicy::TestPolicy(std::string_view body)
    : rules_(MustCompile(absl::StrCat("domain: api\n", body))) {}

const PolicyMatch& TestPolicy::Match(const Call& call, Policy::Select select) {
  policy().Match(call, select, &overrides_, clock_, match_);
  return match_;
}

std::string TestPolicy::Rules(const Call& call, Policy::Select select) {
  std::string names;
  for (const AppliedLimit& applied : Match(call, select).limits) {
    absl::StrAppend(&names, names.empty() ? "" : " ", applied.rule->name);
  }
  return names;
}

std::string TestPolicy::Limits(const Call& call) {
  std::vector<Limit> limits;
  for (const AppliedLimit& applied : Match(call).limits) limits.push_back(*applied.limit);
  return DescribeLimits(limits);
}

std::string TestPolicy::Bucket(const Call& call) { return Match(call).limits.at(0).bucket.Hex(); }

}  // namespace penstock
