#include <algorithm>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "service/tools/cli/admin_client.h"

namespace penstock {
namespace {

constexpr std::string_view kDetails = R"(Examples:
  penstock usage --key demo-pro
  penstock usage --fingerprint 3fa1c09e77b2 --json
  penstock usage --ip 203.0.113.7 --rule ip

It charges nothing, and shows each bucket that the caller names, whatever the rule's conditions.)";

std::string DescribeMinutes(const v1::GetUsageResponse& response) {
  using Minute = v1::GetUsageResponse::Minute;
  constexpr uint64_t kBarWidth = 30;
  if (response.minutes().empty()) return "\nNo calls to this instance in the last hour.\n";
  uint64_t busiest = 1;
  for (const Minute& minute : response.minutes()) {
    busiest = std::max(busiest, minute.allowed() + minute.refused());
  }
  const auto bar = [busiest](uint64_t calls, char mark) {
    return std::string(((calls * kBarWidth) + busiest - 1) / busiest, mark);
  };
  Table table({{"Minute (UTC)"},
               {"Allowed", Table::Align::kRight},
               {"Refused", Table::Align::kRight},
               {""}});
  for (const Minute& minute : response.minutes()) {
    const std::string start = Timestamp(std::chrono::seconds(minute.start().seconds()));
    const std::string at_least = minute.exact() ? "" : ">=";
    table.Add({start.substr(0, start.rfind(':')),
               at_least + Grouped(static_cast<int64_t>(minute.allowed())),
               at_least + Grouped(static_cast<int64_t>(minute.refused())),
               bar(minute.allowed(), '#') + bar(minute.refused(), 'x')});
  }
  return "\nCalls to this instance in the last hour:\n" + table.Render();
}

std::string Describe(const v1::GetUsageResponse& response) {
  return absl::StrCat(DescribeIdentity(response.identity()), "\n",
                      DescribeBuckets(response.buckets()),
                      response.identity().fingerprint().empty() ? "" : DescribeMinutes(response));
}

class UsageCommand final : public Command {
 public:
  About about() const override {
    return {"usage", "Show what a caller has left of each limit, and its recent calls", kDetails};
  }

  void Declare(Flags& flags) override {
    subject_.DeclareCall(flags);
    flags.Text({"--rule", "NAME", "Only this rule"}, *request_.mutable_rule());
    admin_.Declare(flags);
  }

  absl::StatusOr<Exit> Run(Format format) override {
    if (absl::Status status = subject_.Fill(*request_.mutable_subject()); !status.ok())
      return status;
    return admin_.Ask("GetUsage", request_, format, &Describe);
  }

 private:
  SubjectFlags subject_;
  v1::GetUsageRequest request_;
  AdminClient admin_;
};

}  // namespace

std::unique_ptr<Command> MakeUsageCommand() { return std::make_unique<UsageCommand>(); }

}  // namespace penstock
