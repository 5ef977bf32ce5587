#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "service/admin/subject.h"
#include "service/rules/compile/load_options.h"
#include "service/tools/cli/admin_client.h"
#include "service/tools/cli/rule_files.h"

namespace penstock {
namespace {

constexpr std::string_view kDetails = R"(Examples:
  penstock explain --key demo-pro --ip 203.0.113.7 --endpoint 'POST /v1/bulk-import'
  penstock explain --config examples/policy.yaml --key demo-pro
  penstock explain --domain edge --descriptor path=/login,remote_address=203.0.113.7

It charges nothing. With --config it needs no server, and knows of no overrides.)";

std::string Describe(const v1::ExplainResponse& response) {
  constexpr int kMostOthers = 20;
  Table applying;
  Table others;
  int applying_count = 0;
  int others_count = 0;
  for (const v1::ExplainResponse::Rule& rule : response.rules()) {
    if (rule.applies()) {
      ++applying_count;
      applying.Add({rule.name(), rule.limit() + (rule.shadow() ? " (shadow)" : "")});
      applying.Add({"", rule.reason()}, Tone::kFaint);
    } else if (++others_count <= kMostOthers) {
      others.Add({rule.name(), rule.reason()});
    }
  }
  if (others_count > kMostOthers) others.Add({"...", "--json lists them all."});
  std::string text = DescribeIdentity(response.identity());
  if (response.has_cost()) absl::StrAppend(&text, "The call costs ", response.cost(), ".\n");
  text += "\n";
  text += applying_count == 0 ? "No limit applies.\n" : "Applies:\n" + applying.Render();
  if (others_count > 0) text += "\nDoes not apply:\n" + others.Render();
  return text;
}

class ExplainCommand final : public Command {
 public:
  About about() const override {
    return {"explain", "Show which rules a call matches, and why the others do not", kDetails};
  }

  void Declare(Flags& flags) override {
    subject_.DeclareCall(flags);
    flags.Group("Without a server");
    flags.Texts({"--config", "PATH", "A rule file or a directory of them; may be repeated"},
                config_);
    DeclareLoadFlags(flags, options_.merge_domains, options_.calendar_months);
    admin_.Declare(flags);
  }

  absl::StatusOr<Exit> Run(Format format) override {
    v1::ExplainRequest request;
    if (absl::Status status = subject_.Fill(*request.mutable_subject()); !status.ok())
      return status;
    if (config_.empty()) return admin_.Ask("Explain", request, format, &Describe);

    const auto rules = LoadRuleFiles(config_, options_);
    if (!rules.ok()) return rules.status();
    const absl::StatusOr<ResolvedSubject> subject =
        Resolve(request.subject(), {.rules = *rules},
                [](std::string_view) { return std::vector<Digest>(); });
    if (!subject.ok()) return subject.status();
    return AdminClient::Show(Explain(*subject, SystemClock()), format, &Describe);
  }

 private:
  SubjectFlags subject_;
  std::vector<std::string> config_;
  LoadOptions options_;
  AdminClient admin_;
};

}  // namespace

std::unique_ptr<Command> MakeExplainCommand() { return std::make_unique<ExplainCommand>(); }

}  // namespace penstock
