#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "service/rules/compile/descriptor_compiler.h"
#include "service/rules/compile/load_options.h"
#include "service/rules/match/rule_set.h"
#include "service/rules/spec/descriptor_spec.h"
#include "service/rules/spec/diagnostics.h"
#include "service/rules/spec/policy_spec.h"

namespace penstock {

// Checks specs and builds one rule set from them. Every source of rules goes through it:
//
//   RuleCompiler compiler(options);
//   compiler.diagnostics().set_origin("a name for error messages");
//   compiler.Add(spec);
//   return std::move(compiler).Finish();
class RuleCompiler {
 public:
  explicit RuleCompiler(const LoadOptions& options) : options_(options) {}

  // A source reports its own errors and warnings here too.
  Diagnostics& diagnostics() { return diagnostics_; }

  // These keep nothing that points into `spec`, and do nothing after an error.
  void Add(const PolicySpec& spec);
  void Add(const DescriptorDomainSpec& spec);

  // Returns the rules, or the first error.
  absl::StatusOr<std::shared_ptr<const RuleSet>> Finish() &&;

 private:
  struct PendingDomain {
    std::string origin;
    std::unique_ptr<const Policy> policy;
    std::optional<DescriptorCompiler> descriptors;
  };

  // Returns the entry of a new domain, or of an earlier one that may be merged. Null after an
  // error.
  PendingDomain* Claim(std::string_view domain, uint32_t line, bool may_merge);

  const LoadOptions options_;
  Diagnostics diagnostics_;
  std::map<std::string, PendingDomain> domains_;
};

}  // namespace penstock
