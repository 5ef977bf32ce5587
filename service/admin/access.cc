#include "service/admin/access.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "service/base/files.h"

namespace penstock {

absl::StatusOr<std::string> ReadAdminToken(const std::string& path) {
  constexpr size_t kShortest = 16;
  constexpr size_t kLongest = 1024;
  const absl::StatusOr<std::string> secret = ReadSecret(path);
  if (!secret.ok()) return secret;
  const std::string token(absl::StripAsciiWhitespace(*secret));
  if (token.size() < kShortest || token.size() > kLongest ||
      !std::ranges::all_of(token, [](char c) { return absl::ascii_isgraph(c); })) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " must hold one word of ", kShortest, " to ", kLongest,
                     " ASCII characters; make one with: openssl rand -hex 32"));
  }
  return token;
}

}  // namespace penstock
