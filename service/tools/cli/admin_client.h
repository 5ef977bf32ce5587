#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "penstock/v1/admin.pb.h"
#include "service/tools/cli/call_flags.h"
#include "service/tools/cli/command.h"
#include "service/tools/cli/flags.h"
#include "service/tools/cli/json.h"
#include "service/tools/cli/remote.h"
#include "service/tools/cli/terminal.h"

// What the commands that use the admin service share.
namespace penstock {

// A running server's admin listener, found as `serve` places it.
class AdminClient {
 public:
  void Declare(Flags& flags);

  // Calls `method` and prints the answer: as JSON, or as `describe` words it.
  template <typename Response>
  absl::StatusOr<Exit> Ask(std::string_view method, const google::protobuf::Message& request,
                           Format format, std::string (*describe)(const Response&)) {
    Response response;
    if (absl::Status status = Call(method, request, response); !status.ok()) return status;
    return Show(response, format, describe);
  }

  template <typename Response>
  static Exit Show(const Response& response, Format format,
                   std::string (*describe)(const Response&)) {
    if (format == Format::kJson) {
      PrintMessageAsJson(response);
    } else {
      Print(describe(response));
    }
    return Exit::kOk;
  }

  absl::Status Call(std::string_view method, const google::protobuf::Message& request,
                    google::protobuf::Message& response);

  // Raises the timeout of later calls.
  void AllowAtLeast(Micros time) { remote_.timeout = std::max(remote_.timeout, time); }

 private:
  std::string state_dir_;
  std::string token_file_;
  Remote remote_{.address_flag = "--admin or --state-dir"};
};

// Whom a command is about.
class SubjectFlags {
 public:
  // The domain and the ways to name a key.
  void DeclareKey(Flags& flags);
  // Those, and the rest of a call or a descriptor.
  void DeclareCall(Flags& flags);

  absl::Status Fill(v1::Subject& subject) const;

  const std::string& domain() const { return call_.domain; }

 private:
  void DeclareAliases(Flags& flags);

  CallFlags call_;
  std::string label_;
  std::string fingerprint_;
  std::string descriptor_;
};

// "2027-01-01 00:00:59 UTC", or "cleared".
std::string DescribeExpiry(const v1::KeyOverride& written);

// A heading of one line, and one more for each override.
std::string DescribeIdentity(const v1::Identity& identity);

std::string DescribeBuckets(const google::protobuf::RepeatedPtrField<v1::BucketUsage>& buckets);

}  // namespace penstock
