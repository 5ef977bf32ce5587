#include "service/observe/history/usage.h"

#include <array>

#include "absl/strings/numbers.h"

namespace penstock {
namespace {

constexpr size_t kFingerprintDigits = 12;

}  // namespace

std::string_view NameOf(CallerKind kind) {
  constexpr std::array<std::string_view, 3> kNames = {"key", "address", "descriptor"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string Fingerprint(const Digest& digest) { return digest.Hex().substr(0, kFingerprintDigits); }

TypedFingerprint::TypedFingerprint(std::string_view text) {
  uint64_t bits = 0;
  if (text.size() == kFingerprintDigits && absl::SimpleHexAtoi(text, &bits)) bits_ = bits;
}

bool TypedFingerprint::Names(const Digest& digest) const {
  return bits_ == digest.high >> (64 - (4 * kFingerprintDigits));
}

}  // namespace penstock
