#include "service/rules/compile/rule_compiler.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "service/rules/compile/policy_compiler.h"
#include "service/rules/spelling.h"

namespace penstock {

void RuleCompiler::Add(const PolicySpec& spec) {
  if (PendingDomain* domain = Claim(spec.domain.text, spec.line, /*may_merge=*/false)) {
    domain->policy = CompilePolicy(spec, diagnostics_);
  }
}

void RuleCompiler::Add(const DescriptorDomainSpec& spec) {
  PendingDomain* domain = Claim(spec.domain, spec.line, options_.merge_domains);
  if (domain == nullptr) return;
  if (!domain->descriptors) domain->descriptors.emplace(spec.domain, options_, diagnostics_);
  domain->descriptors->Add(spec);
}

RuleCompiler::PendingDomain* RuleCompiler::Claim(std::string_view domain, uint32_t line,
                                                 bool may_merge) {
  if (domain.empty()) diagnostics_.Fail(line, "domain is missing");
  if (!diagnostics_.ok()) return nullptr;
  const auto [entry, added] = domains_.try_emplace(std::string(domain));
  PendingDomain& pending = entry->second;
  if (added) pending.origin = diagnostics_.origin();
  if (added || (may_merge && pending.descriptors)) return &pending;
  diagnostics_.Fail(line, absl::StrCat("domain ", Quoted(domain), " is also in ", pending.origin));
  return nullptr;
}

absl::StatusOr<std::shared_ptr<const RuleSet>> RuleCompiler::Finish() && {
  if (!diagnostics_.ok()) return diagnostics_.status();
  std::vector<Domain> domains;
  for (auto& [name, pending] : domains_) {
    domains.push_back({.name = name, .policy = std::move(pending.policy)});
    if (pending.descriptors) domains.back().descriptors = std::move(*pending.descriptors).Finish();
  }
  return std::make_shared<const RuleSet>(std::move(domains), diagnostics_.warnings());
}

}  // namespace penstock
