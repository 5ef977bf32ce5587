#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "google/protobuf/util/time_util.h"
#include "service/admin/subject.h"
#include "service/rules/limit_syntax.h"
#include "service/tools/cli/admin_client.h"

namespace penstock {
namespace {

constexpr std::string_view kDetails = R"(Examples:
  penstock override --key demo-pro --plan business --for 7d --reason 'Launch week'
  penstock override --label acme --limit 2000/minute --burst 4000
  penstock override --fingerprint 3fa1c09e77b2 --ban --reason 'Leaked'
  penstock override --workspace acme --limit credits=2_000_000/month --for 30d
  penstock override --ip 203.0.113.0/24 --ban --for 1h
  penstock override --key demo-pro --clear
  penstock override --list

A key, workspace or range has one override at most. It keeps what has been used, and
outlasts a restart.)";

// A setting of --limit, under its name in a rule file.
struct Setting {
  std::string_view name;
  std::string_view value;
  std::string_view help;
};

constexpr std::array<Setting, 5> kSettings = {{
    {"algorithm", "NAME", "For --limit (default: as in a rule file)"},
    {"burst", "N", "For a token bucket: the most at once"},
    {"burst_window", "DURATION", "For a token bucket: makes the burst an overdraft"},
    {"slots", "N", "For a sliding counter"},
    {"queue", "N", "For a leaky bucket"},
}};

std::string DescribeSet(const v1::SetOverrideResponse& response) {
  return DescribeIdentity(response.identity());
}

std::string DescribeCleared(const v1::ClearOverrideResponse& response) {
  return DescribeIdentity(response.identity()) +
         (response.cleared() ? "Its override is cleared.\n" : "It had no override.\n");
}

std::string DescribeList(const v1::ListOverridesResponse& response) {
  if (response.keys().empty() && response.workspaces().empty() && response.ips().empty())
    return "No overrides.\n";
  Table table({{"For"}, {"Label"}, {"Domain"}, {"Override"}, {"Until"}, {"Reason"}});
  for (const v1::Identity& key : response.keys()) {
    const v1::KeyOverride& written = key.key_override();
    table.Add({key.fingerprint(), key.label(), key.domain(), DescribeChange(written.change()),
               DescribeExpiry(written), written.reason()});
  }
  for (const auto* group : {&response.workspaces(), &response.ips()}) {
    for (const v1::KeyOverride& written : *group) {
      table.Add({written.ip().empty() ? "workspace " + written.workspace() : written.ip(), "",
                 written.domain(), DescribeChange(written.change()), DescribeExpiry(written),
                 written.reason()});
    }
  }
  return table.Render();
}

class OverrideCommand final : public Command {
 public:
  About about() const override {
    return {"override", "Change or ban a key, workspace or range, without a deploy", kDetails};
  }

  void Declare(Flags& flags) override {
    subject_.DeclareKey(flags);
    flags.Group("In place of a key");
    flags.Text({"--workspace", "NAME", "Every key of this workspace"}, workspace_);
    flags.Text({"--ip", "CIDR", "An address or a range, to ban or exempt"}, ip_);
    flags.Group("What to do (one of these)");
    flags.Text({"--plan", "NAME", "Move it to this plan"}, plan_);
    flags.Texts(
        {"--limit", "[NAME=]LIMIT", "Give it its own limit, or 'unlimited'; may be repeated"},
        limits_);
    flags.Text({"--billing-anchor", "DATE", "Begin its months on this day"}, anchor_);
    flags.Switch({.name = "--exempt", .help = "Let its calls pass uncharged"}, exempt_);
    flags.Switch({.name = "--ban", .help = "Refuse all its calls"}, ban_);
    flags.Switch({.name = "--clear", .help = "Return it to what the policy says"}, clear_);
    flags.Switch({.name = "--list", .help = "List every override"}, list_);
    flags.Group("Details");
    flags.Parsed({"--for", "DURATION", "How long it lasts (default: until cleared)"}, ttl_,
                 ParseDuration);
    flags.Text({"--reason", "TEXT", "For the log and the list"}, reason_);
    for (const Setting& setting : kSettings) {
      flags.Text({"--" + absl::StrReplaceAll(setting.name, {{"_", "-"}}),
                  std::string(setting.value), std::string(setting.help)},
                 settings_[setting.name]);
    }
    admin_.Declare(flags);
  }

  absl::StatusOr<Exit> Run(Format format) override {
    std::erase_if(settings_, [](const auto& setting) { return setting.second.empty(); });
    const std::array actions = {
        !plan_.empty(), !limits_.empty(), !anchor_.empty(), exempt_, ban_, clear_, list_};
    if (std::ranges::count(actions, true) != 1) {
      return absl::InvalidArgumentError(
          "give one of --plan, --limit, --billing-anchor, --exempt, --ban, --clear and --list");
    }
    if (limits_.empty() && !settings_.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(settings_.begin()->first, " needs --limit"));
    }
    if ((clear_ || list_) && ttl_) {
      return absl::InvalidArgumentError("--for does not go with --clear or --list");
    }
    if (list_) {
      v1::ListOverridesRequest request;
      request.set_domain(subject_.domain());
      return admin_.Ask("ListOverrides", request, format, &DescribeList);
    }
    if (!clear_) return Set(format);
    v1::ClearOverrideRequest request;
    const absl::Status filled = Fill(*request.mutable_subject());
    return filled.ok() ? admin_.Ask("ClearOverride", request, format, &DescribeCleared) : filled;
  }

 private:
  absl::Status Fill(v1::Subject& subject) const {
    absl::Status status = subject_.Fill(subject);
    subject.set_workspace(workspace_);
    subject.set_ip(ip_);
    return status;
  }

  absl::Status FillLimits(v1::Change& change) const {
    // The plan's own limit has no name.
    std::map<std::string, std::vector<std::string>> by_name;
    for (const std::string& text : limits_) {
      const size_t equals = text.starts_with('{') ? text.npos : text.find('=');
      by_name[equals == text.npos ? "" : text.substr(0, equals)].push_back(text.substr(equals + 1));
    }
    for (const auto& [name, limits] : by_name) {
      if (!name.empty()) {
        (*change.mutable_named_limits()->mutable_limits())[name] = LimitText(limits);
      } else if (by_name.size() == 1) {
        change.set_limit(LimitText(limits));
      } else {
        return absl::InvalidArgumentError("give a name to every --limit, or to none");
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Exit> Set(Format format) {
    v1::SetOverrideRequest request;
    if (absl::Status status = Fill(*request.mutable_subject()); !status.ok()) return status;
    if (!plan_.empty()) request.mutable_change()->set_plan(plan_);
    if (absl::Status status = FillLimits(*request.mutable_change()); !status.ok()) return status;
    if (!anchor_.empty()) request.mutable_change()->set_billing_anchor(anchor_);
    if (exempt_) request.mutable_change()->set_exempt(true);
    if (ban_) request.mutable_change()->set_ban(true);
    if (ttl_) {
      *request.mutable_ttl() =
          google::protobuf::util::TimeUtil::MicrosecondsToDuration(ttl_->count());
    }
    request.set_reason(reason_);
    return admin_.Ask("SetOverride", request, format, &DescribeSet);
  }

  // As a plan is written in a policy.
  std::string LimitText(const std::vector<std::string>& limits) const {
    const auto add = [](std::string* text, const std::string& value) {
      // Left bare, "1,000/s" would be two items. A mapping or a list is passed on as it is.
      const bool quote = !value.starts_with('{') && !value.starts_with('[') &&
                         value.find_first_of(",:#[]{}'") != value.npos;
      text->append(quote ? "'" + absl::StrReplaceAll(value, {{"'", "''"}}) + "'" : value);
    };
    std::string text = absl::StrJoin(limits, ", ", add);
    if (limits.size() > 1) text = absl::StrCat("[", text, "]");
    if (settings_.empty()) return text;
    return absl::StrCat(
        "{limit: ", text, ", ",
        absl::StrJoin(settings_, ", ", absl::PairFormatter(absl::AlphaNumFormatter(), ": ", add)),
        "}");
  }

  SubjectFlags subject_;
  std::string workspace_;
  std::string ip_;
  std::string plan_;
  std::vector<std::string> limits_;
  std::string anchor_;
  bool exempt_ = false;
  bool ban_ = false;
  bool clear_ = false;
  bool list_ = false;
  std::optional<Micros> ttl_;
  std::string reason_;
  std::map<std::string_view, std::string> settings_;
  AdminClient admin_;
};

}  // namespace

std::unique_ptr<Command> MakeOverrideCommand() { return std::make_unique<OverrideCommand>(); }

}  // namespace penstock
