#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "service/base/digest.h"
#include "service/rules/api_key.h"

namespace penstock {

// Like ParseKey, for a key that is to be listed, which must not be empty.
inline absl::StatusOr<Digest> ParseListedKey(std::string_view text) {
  static const Digest kEmpty = Digest::Of("");
  absl::StatusOr<Digest> key = ParseKey(text);
  if (key.ok() && *key == kEmpty) return absl::InvalidArgumentError("the key is missing");
  return key;
}

}  // namespace penstock
