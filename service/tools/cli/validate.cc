#include <iterator>
#include <memory>
#include <nlohmann/json.hpp>
#include <ranges>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "service/config/files/rule_files.h"
#include "service/config/yaml/rule_file.h"
#include "service/rules/compile/load_options.h"
#include "service/rules/match/rule_set.h"
#include "service/tools/cli/command.h"
#include "service/tools/cli/json.h"
#include "service/tools/cli/rule_files.h"
#include "service/tools/cli/terminal.h"

namespace penstock {
namespace {

constexpr std::string_view kDetails = R"(Examples:
  penstock validate examples/policy.yaml
  penstock validate /etc/penstock/rules --json

Exits with 0 if 'penstock serve' would accept the files together, and 1 if not.)";

constexpr std::string_view kLeaseAdvice =
    "  Make each lease longer than the longest request that its rule limits. Envoy cannot renew a\n"
    "  lease, so use the route's timeout or more. When a lease ends, its slot goes to another "
    "call.\n";

void PrintAsJson(const std::vector<RuleFile>& files, const RuleSet& rules) {
  Json json = {{"valid", true}, {"files", Json::array()}, {"domains", Json::array()}};
  for (const RuleFile& file : files) json["files"].push_back(file.path);
  for (const Domain& domain : rules.domains()) {
    const DomainSummary summary = domain.Summarise();
    json["domains"].push_back({{"name", domain.name},
                               {"kind", summary.format},
                               {"rules", summary.rules.size()},
                               {"plans", summary.plans.size()},
                               {"keys", summary.keys.value_or(0)}});
  }
  json["warnings"] = std::vector(rules.warnings().begin(), rules.warnings().end());
  PrintJson(json);
}

constexpr size_t kMostListed = 12;

// Describes what decides a call's limits and cost before any rule is tried.
std::string DescribePricing(const DomainSummary& summary) {
  std::vector<std::string> plans;
  for (const PlanSummary& plan : summary.plans) {
    if (!summary.limit_names.empty()) plans.push_back(absl::StrCat(plan.name, ": ", plan.limit));
  }
  std::string text;
  const auto add = [&text](std::string_view title, const std::vector<std::string>& lines) {
    if (!lines.empty()) absl::StrAppend(&text, "  ", title, "\n");
    for (const std::string& line : lines | std::views::take(kMostListed)) {
      absl::StrAppend(&text, "    ", Printable(line), "\n");
    }
    if (lines.size() > kMostListed) text += "    ...\n";
  };
  add("Plans:", plans);
  add("Trusts:", summary.trust);
  add("Exempt:", summary.exempt);
  add("Costs:", summary.costs);
  return text;
}

std::string Describe(const Domain& domain) {
  const DomainSummary summary = domain.Summarise();
  std::string contents = Counted(std::ssize(summary.rules), "rule");
  if (summary.keys) {
    absl::StrAppend(&contents, ", ", Counted(std::ssize(summary.plans), "plan"), ", ",
                    Counted(static_cast<int64_t>(*summary.keys), "key"));
  }
  Table table;
  for (const RuleSummary& rule : summary.rules | std::views::take(kMostListed)) {
    const std::string per = rule.name_says_per || rule.per.empty() ? "" : " per " + rule.per;
    table.Add({rule.rule->name,
               absl::StrCat(rule.limit, per, rule.flags.empty() ? "" : " (" + rule.flags + ")")});
    if (!rule.conditions.empty()) table.Add({"", rule.conditions}, Tone::kFaint);
  }
  if (summary.rules.size() > kMostListed) table.Add({"..."});
  return absl::StrCat("\n", Paint(Tone::kStrong, Printable(domain.name)), " (", summary.format,
                      "): ", contents, "\n", table.Render(), DescribePricing(summary),
                      summary.has_leases ? kLeaseAdvice : "");
}

void PrintAsText(const std::vector<RuleFile>& files, const RuleSet& rules) {
  PrintWarnings(rules);
  std::string summary = absl::StrCat(Counted(std::ssize(rules.domains()), "domain"), " in ",
                                     Counted(std::ssize(files), "file"));
  if (!rules.warnings().empty()) {
    absl::StrAppend(&summary, ", with ", Counted(std::ssize(rules.warnings()), "warning"));
  }
  Print(absl::StrCat(Paint(Tone::kGood, "Valid"), ": ", summary, "\n"));
  for (const Domain& domain : rules.domains()) Print(Describe(domain));
}

class ValidateCommand final : public Command {
 public:
  About about() const override {
    return {"validate", "Load rule files as the server would, and say what is wrong", kDetails,
            Exit::kNo};
  }

  void Declare(Flags& flags) override {
    flags.Texts({.name = "PATH", .help = "A rule file, or a directory of them", .required = true},
                paths_);
    flags.Group("Descriptor files");
    flags.ReadEnvironment();
    DeclareLoadFlags(flags, options_.merge_domains, options_.calendar_months);
  }

  absl::StatusOr<Exit> Run(Format format) override {
    const absl::StatusOr<std::vector<RuleFile>> files = ReadRuleFiles(paths_);
    if (!files.ok()) return files.status();
    const absl::StatusOr<std::shared_ptr<const RuleSet>> rules = CompileRules(*files, options_);
    if (!rules.ok()) return rules.status();
    (format == Format::kJson ? PrintAsJson : PrintAsText)(*files, **rules);
    return Exit::kOk;
  }

 private:
  std::vector<std::string> paths_;
  LoadOptions options_;
};

}  // namespace

std::unique_ptr<Command> MakeValidateCommand() { return std::make_unique<ValidateCommand>(); }

}  // namespace penstock
