#include "service/admin/access.h"

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace penstock {

absl::StatusOr<std::string> ReadAdminToken(const std::string& path) {
  constexpr size_t kShortest = 16;
  constexpr size_t kLongest = 1024;
  std::ifstream file(path);
  if (!file) return absl::ErrnoToStatus(errno, absl::StrCat("cannot read the token in ", path));
  std::string token(2 * kLongest, '\0');
  token.resize(file.read(token.data(), std::ssize(token)).gcount());
  absl::StripAsciiWhitespace(&token);
  if (token.size() < kShortest || token.size() > kLongest ||
      !std::ranges::all_of(token, [](char c) { return absl::ascii_isgraph(c); })) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " must hold one word of ", kShortest, " to ", kLongest,
                     " ASCII characters; make one with: openssl rand -hex 32"));
  }
  return token;
}

}  // namespace penstock
