#pragma once

#include <string>
#include <vector>

#include "service/cli/flags.h"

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

}  // namespace penstock
