#pragma once

#include <string>

#include "absl/status/statusor.h"

// What the admin listener and its clients must agree on.
namespace penstock {

inline std::string DefaultAdminAddress(const std::string& state_dir) {
  return "unix:" + state_dir + "/admin.sock";
}

// Reads the admin token, without the spaces around it. It must be long enough not
// to be guessed, and fit in a header.
absl::StatusOr<std::string> ReadAdminToken(const std::string& path);

}  // namespace penstock
