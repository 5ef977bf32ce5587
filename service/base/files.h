#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace penstock {

// Returns a whole file. It stops reading past `max_bytes`, so a device is an error and not a hang.
absl::StatusOr<std::string> ReadFile(const std::string& path, size_t max_bytes = size_t{16} << 20);

// Reads a password or token, without the byte-order mark and line end that editors add.
absl::StatusOr<std::string> ReadSecret(const std::string& path);

// Writes all of `bytes`, and waits for room even on a non-blocking descriptor. Errors name `what`.
absl::Status WriteAll(int descriptor, std::string_view bytes, std::string_view what);

}  // namespace penstock
