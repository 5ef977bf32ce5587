#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "service/tools/cli/admin_client.h"

namespace penstock {
namespace {

constexpr std::string_view kDetails = R"(Examples:
  penstock reset --key demo-pro
  penstock reset --key demo-pro --rule bulk-import
  penstock reset --domain edge --descriptor remote_address=203.0.113.7

Concurrency slots, and buckets that a workspace or every caller shares, are reset only by --rule.)";

std::string Describe(const v1::ResetResponse& response) {
  return absl::StrCat(DescribeIdentity(response.identity()), "\n", Paint(Tone::kGood, "Reset"), " ",
                      Counted(response.buckets_size(), "bucket"), ":\n",
                      DescribeBuckets(response.buckets()));
}

class ResetCommand final : public Command {
 public:
  About about() const override { return {"reset", "Forget what a caller has used", kDetails}; }

  void Declare(Flags& flags) override {
    subject_.DeclareCall(flags);
    flags.Text({"--rule", "NAME", "Only this rule, even if it is shared"},
               *request_.mutable_rule());
    admin_.Declare(flags);
  }

  absl::StatusOr<Exit> Run(Format format) override {
    const absl::Status filled = subject_.Fill(*request_.mutable_subject());
    return filled.ok() ? admin_.Ask("Reset", request_, format, &Describe) : filled;
  }

 private:
  SubjectFlags subject_;
  v1::ResetRequest request_;
  AdminClient admin_;
};

}  // namespace

std::unique_ptr<Command> MakeResetCommand() { return std::make_unique<ResetCommand>(); }

}  // namespace penstock
