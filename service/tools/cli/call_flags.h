#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "service/tools/cli/flags.h"

namespace penstock {

// Who calls what, for the commands that ask about a call.
struct CallFlags {
  void DeclareKey(Flags& flags) {
    flags.Text({"--domain", "NAME", "The rule file's domain, if there are several"}, domain);
    flags.Text({"--key", "KEY", "The caller's API key"}, key);
  }

  void Declare(Flags& flags) {
    DeclareKey(flags);
    flags.Text({"--ip", "ADDRESS", "The caller's address"}, ip);
    flags.Text({"--endpoint", "ENDPOINT", "Such as 'GET /v1/links?page=2'"}, endpoint);
    flags.NamedValues({"--attribute", "NAME=VALUE", "A custom attribute; may be repeated"},
                      attributes);
  }

  // `request` is any message of ours that has these fields.
  template <typename Request>
  void Fill(Request& request) const {
    request.set_domain(domain);
    request.set_key(key);
    request.set_ip(ip);
    request.set_endpoint(endpoint);
    request.mutable_attributes()->insert(attributes.begin(), attributes.end());
  }

  std::string domain;
  std::string key;
  std::string ip;
  std::string endpoint;
  std::vector<NamedValue> attributes;
};

// Reads a `--descriptor` into any message that has `entries` with a key and a value.
template <typename Message>
absl::Status AddEntries(std::string_view descriptor, Message& message) {
  for (const std::string_view part : absl::StrSplit(descriptor, ',', absl::SkipEmpty())) {
    const absl::StatusOr<NamedValue> named = ParseNamedValue(part);
    if (!named.ok()) {
      return absl::InvalidArgumentError(absl::StrCat("--descriptor: ", named.status().message()));
    }
    auto& entry = *message.add_entries();
    entry.set_key(named->first);
    entry.set_value(named->second);
  }
  return absl::OkStatus();
}

}  // namespace penstock
