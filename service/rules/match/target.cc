#include "service/rules/match/target.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "absl/strings/ascii.h"

namespace penstock {
namespace {

// The byte at `at`, which moves past it. A bad escape stands for itself.
char TakeDecoded(std::string_view text, size_t& at) {
  constexpr int kHex = 16;
  const char byte = text[at++];
  if (byte != '%' || text.size() - at < 2) return byte;
  const std::string_view digits = text.substr(at, 2);
  unsigned char decoded = 0;
  if (std::from_chars(digits.begin(), digits.end(), decoded, kHex).ptr != digits.end()) return byte;
  at += 2;
  return static_cast<char>(decoded);
}

// Resolves the segment that was last appended, from its slash at `start`.
void EndSegment(std::string& path, size_t start, Reading reading) {
  if (reading == Reading::kLoose || reading == Reading::kNoParameters) {
    path.resize(std::min(path.size(), path.find(';', start)));
  }
  const std::string_view segment = std::string_view(path).substr(start + 1);
  if (segment == "..") {
    path.resize(start == 0 ? 0 : path.rfind('/', start - 1));
  } else if (segment == "." || (segment.empty() && reading != Reading::kLiteral)) {
    path.resize(start);
  }
}

enum ByteKind : uint8_t { kSlash = 1, kSlashOrDot = 2, kSpecial = 4, kUpper = 8 };

constexpr std::array<uint8_t, 256> kByteKinds = [] {
  std::array<uint8_t, 256> kinds{};
  kinds['/'] = kSlash | kSlashOrDot;
  kinds['.'] = kSlashOrDot;
  kinds['%'] = kinds['\\'] = kinds[';'] = kSpecial;
  for (size_t letter = 'A'; letter <= 'Z'; ++letter) kinds[letter] = kUpper;
  return kinds;
}();

}  // namespace

Target SplitTarget(std::string_view target) {
  if (!target.starts_with('/')) {
    const size_t slash = target.find_first_of("/?#");
    if (slash != std::string_view::npos && slash > 0 && target.substr(slash - 1, 3) == "://") {
      target.remove_prefix(std::min(target.size(), target.find_first_of("/?#", slash + 2)));
    }
  }
  const std::string_view before_query = target.substr(0, target.find('?'));
  const std::string_view path = before_query.substr(0, before_query.find('#'));
  if (path.size() == target.size() || path.size() < before_query.size()) return {path, {}};
  return {path, target.substr(path.size() + 1)};
}

bool IsNormalPath(std::string_view path, bool ignore_case) {
  if (!path.starts_with('/') || (path.size() > 1 && path.ends_with('/'))) return false;
  const unsigned always_odd = ignore_case ? kSpecial | kUpper : kSpecial;
  unsigned odd = 0;
  unsigned previous = 0;
  for (const char byte : path) {
    const unsigned kind = kByteKinds[static_cast<unsigned char>(byte)];
    odd |= kind & (always_odd | ((previous & kSlash) * kSlashOrDot));
    previous = kind;
  }
  return odd == 0;
}

void NormalisePath(std::string_view path, Reading reading, bool ignore_case, std::string& normal) {
  normal.assign(1, '/');
  size_t start = 0;
  for (size_t at = path.starts_with('/') ? 1 : 0; at < path.size();) {
    const bool is_slash = path[at] == '/';
    const char byte = TakeDecoded(path, at);
    if (is_slash || (reading == Reading::kLoose && (byte == '/' || byte == '\\'))) {
      EndSegment(normal, start, reading);
      start = normal.size();
      normal.push_back('/');
    } else if (byte == '/') {
      normal.append("%2f");
    } else {
      normal.push_back(ignore_case ? absl::ascii_tolower(byte) : byte);
    }
  }
  EndSegment(normal, start, reading);

  const auto doubled =
      std::ranges::unique(normal, [](char a, char b) { return a == '/' && b == '/'; });
  normal.erase(doubled.begin(), doubled.end());
  if (normal.ends_with('/')) normal.pop_back();
  if (normal.empty()) normal.push_back('/');
}

std::string_view DecodeQueryText(std::string_view text, std::string& buffer) {
  if (std::ranges::none_of(text, [](char c) { return c == '%' || c == '+'; })) return text;
  buffer.clear();
  for (size_t at = 0; at < text.size();) {
    const bool is_plus = text[at] == '+';
    const char byte = TakeDecoded(text, at);
    buffer.push_back(is_plus ? ' ' : byte);
  }
  return buffer;
}

}  // namespace penstock
