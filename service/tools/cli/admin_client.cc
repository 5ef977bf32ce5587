#include "service/tools/cli/admin_client.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/util/time_util.h"
#include "service/admin/access.h"
#include "service/admin/subject.h"
#include "service/tools/cli/serve_flags.h"

namespace penstock {

void AdminClient::Declare(Flags& flags) {
  flags.Group("The server");
  flags.ReadEnvironment();
  flags.Text(
      {"--admin", "ADDRESS", "host:port or unix:PATH (default: admin.sock in the state directory)"},
      remote_.address);
  flags.Text({"--state-dir", "DIRECTORY", "The server's, if it is not the default"}, state_dir_);
  flags.Text({"--admin-token-file", "FILE", "The server's token, if it has one"}, token_file_);
  flags.ReadEnvironment(false);
  remote_.Declare(flags);
}

absl::Status AdminClient::Call(std::string_view method, const google::protobuf::Message& request,
                               google::protobuf::Message& response) {
  if (remote_.address.empty()) {
    const absl::StatusOr<std::string> directory =
        state_dir_.empty() ? DefaultStateDir() : state_dir_;
    if (!directory.ok()) return directory.status();
    remote_.address = DefaultAdminAddress(*directory);
  }
  if (!token_file_.empty() && remote_.token.empty()) {
    const absl::StatusOr<std::string> token = ReadAdminToken(token_file_);
    if (!token.ok()) return token.status();
    remote_.token = *token;
  }
  return remote_.Call(absl::StrCat("/penstock.v1.Admin/", method), request, response);
}

void SubjectFlags::DeclareKey(Flags& flags) {
  flags.Group("The key");
  call_.DeclareKey(flags);
  DeclareAliases(flags);
}

void SubjectFlags::DeclareCall(Flags& flags) {
  flags.Group("The caller");
  call_.Declare(flags);
  DeclareAliases(flags);
  flags.Text({"--descriptor", "K=V,K2=V2", "For a descriptor file: the entries that Envoy sends"},
             descriptor_);
}

void SubjectFlags::DeclareAliases(Flags& flags) {
  flags.Text({"--label", "LABEL", "A key by its label. --key also takes sha256:HEX"}, label_);
  flags.Text({"--fingerprint", "HEX", "A key by the 12 digits that 'top' shows"}, fingerprint_);
}

absl::Status SubjectFlags::Fill(v1::Subject& subject) const {
  const auto given = [](const std::string& flag) { return flag.empty() ? 0 : 1; };
  if (given(call_.key) + given(label_) + given(fingerprint_) > 1) {
    return absl::InvalidArgumentError("give only one of --key, --label and --fingerprint");
  }
  call_.Fill(subject);
  if (call_.key.empty()) subject.clear_key();
  if (!label_.empty()) subject.set_label(label_);
  if (!fingerprint_.empty()) subject.set_fingerprint(fingerprint_);
  return AddEntries(descriptor_, subject);
}

std::string DescribeExpiry(const v1::KeyOverride& written) {
  if (!written.has_expires_at()) return "cleared";
  return Timestamp(std::chrono::seconds(written.expires_at().seconds())) + " UTC";
}

std::string DescribeIdentity(const v1::Identity& identity) {
  std::string name = "Domain " + identity.domain();
  std::string facts;
  if (!identity.fingerprint().empty()) {
    name = "Key " + identity.fingerprint();
    if (!identity.label().empty()) absl::StrAppend(&name, " (", identity.label(), ")");
    facts = absl::StrCat(" in ", identity.domain(), identity.listed() ? "" : ", not listed");
  } else if (!identity.plan().empty()) {
    facts = ", no key";
  }
  if (!identity.plan().empty()) absl::StrAppend(&facts, ", plan ", identity.plan());
  if (!identity.workspace().empty()) absl::StrAppend(&facts, ", workspace ", identity.workspace());
  if (!identity.billing_anchor().empty()) {
    absl::StrAppend(&facts, ", billing anchor ", identity.billing_anchor());
  }
  std::string text = absl::StrCat(Paint(Tone::kStrong, Printable(name)), Printable(facts), "\n");
  if (!identity.plan_source().empty()) {
    absl::StrAppend(&text, "Source of the plan: ", Printable(identity.plan_source()));
    if (!identity.workspace_source().empty()) {
      absl::StrAppend(&text, "; of the workspace: ", Printable(identity.workspace_source()));
    }
    text += "\n";
  }
  const auto add = [&text](std::string_view title, const v1::KeyOverride& written) {
    if (!written.has_change()) return;
    const std::string reason = written.reason().empty() ? "" : " (" + written.reason() + ")";
    const std::string line = absl::StrCat(title, ": ", DescribeChange(written.change()), " until ",
                                          DescribeExpiry(written), reason);
    absl::StrAppend(&text, Paint(Tone::kWarning, Printable(line)), "\n");
  };
  add("Override", identity.key_override());
  add("Override of workspace " + identity.workspace(), identity.workspace_override());
  add("Override of " + identity.ip_override().ip(), identity.ip_override());
  return text;
}

std::string DescribeBuckets(const google::protobuf::RepeatedPtrField<v1::BucketUsage>& buckets) {
  if (buckets.empty()) return "  No limit counts this caller.\n";
  Table table({{"Rule"}, {"Limit"}, {"Remaining", Table::Align::kRight}, {"Full in"}, {"Notes"}});
  for (const v1::BucketUsage& bucket : buckets) {
    const Micros reset_after(
        google::protobuf::util::TimeUtil::DurationToMicroseconds(bucket.reset_after()));
    std::vector<std::string> notes;
    if (bucket.has_penalty_left()) {
      const Micros left(
          google::protobuf::util::TimeUtil::DurationToMicroseconds(bucket.penalty_left()));
      notes.push_back("penalty for " + FormatSpan(left));
    } else if (!bucket.has_room()) {
      notes.emplace_back("spent");
    }
    if (bucket.shared()) notes.emplace_back("shared");
    table.Add(
        {bucket.rule(), bucket.limit(), Grouped(bucket.remaining()),
         reset_after > Micros::zero() ? FormatSpan(reset_after) : "-", absl::StrJoin(notes, ", ")},
        bucket.has_room() ? Tone::kPlain : Tone::kBad);
  }
  return table.Render();
}

}  // namespace penstock
