#include "service/base/files.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace penstock {

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t max_bytes) {
  std::ifstream file(path, std::ios::binary);
  std::string content;
  // The kernel may not give up the CPU within one read, and a worker may be waiting for it.
  std::array<char, 64 << 10> piece{};
  while (file && content.size() <= max_bytes) {
    content.append(piece.data(), file.read(piece.data(), piece.size()).gcount());
  }
  if (content.size() > max_bytes) {
    return absl::InvalidArgumentError(absl::StrCat(path, " is over ", max_bytes, " bytes"));
  }
  if (!file.eof()) return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", path));
  return content;
}

absl::StatusOr<std::string> ReadSecret(const std::string& path) {
  const absl::StatusOr<std::string> content = ReadFile(path);
  if (!content.ok()) return content.status();
  const std::string_view line = absl::StripPrefix(*content, "\xEF\xBB\xBF");
  return std::string(absl::StripSuffix(absl::StripSuffix(line, "\n"), "\r"));
}

absl::Status WriteAll(int descriptor, std::string_view bytes, std::string_view what) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd output = {.fd = descriptor, .events = POLLOUT};
      poll(&output, 1, -1);
    } else if (errno != EINTR) {
      return absl::ErrnoToStatus(errno, absl::StrCat("cannot write ", what));
    }
  }
  return absl::OkStatus();
}

}  // namespace penstock
