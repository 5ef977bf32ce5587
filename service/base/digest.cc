// The EVP interface that replaces SHA256_Update allocates and dispatches on
// every digest, which costs more than hashing our one block.
#define OPENSSL_SUPPRESS_DEPRECATED

#include "service/base/digest.h"

#include <array>
#include <bit>
#include <cstring>

#include "absl/numeric/bits.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace penstock {
namespace {

static_assert(std::endian::native == std::endian::little,
              "Digests of numbers must agree across machines");

constexpr size_t kDigestBytes = sizeof(Digest);

Digest FromBytes(const void* bytes) {
  std::array<uint64_t, 2> words{};
  std::memcpy(words.data(), bytes, kDigestBytes);
  return {.high = absl::byteswap(words[0]), .low = absl::byteswap(words[1])};
}

Digest Finalise(SHA256_CTX& context) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> bytes{};
  SHA256_Final(bytes.data(), &context);
  return FromBytes(bytes.data());
}

}  // namespace

Digest Digest::Of(std::string_view bytes) {
  SHA256_CTX context;
  SHA256_Init(&context);
  SHA256_Update(&context, bytes.data(), bytes.size());
  return Finalise(context);
}

std::optional<Digest> Digest::FromHex(std::string_view hex) {
  std::string bytes;
  if (!absl::HexStringToBytes(hex, &bytes) ||
      (bytes.size() != kDigestBytes && bytes.size() != SHA256_DIGEST_LENGTH)) {
    return std::nullopt;
  }
  return FromBytes(bytes.data());
}

std::string Digest::Hex() const {
  return absl::StrCat(absl::Hex(high, absl::kZeroPad16), absl::Hex(low, absl::kZeroPad16));
}

DigestBuilder::DigestBuilder() { SHA256_Init(&context_); }

DigestBuilder& DigestBuilder::Add(std::string_view text) {
  constexpr uint8_t kLong = 0xff;
  if (text.size() < kLong) {
    AddTag(static_cast<char>(text.size()));
  } else {
    AddTag(static_cast<char>(kLong)).Add(uint64_t{text.size()});
  }
  SHA256_Update(&context_, text.data(), text.size());
  return *this;
}

DigestBuilder& DigestBuilder::Add(const Digest& digest) {
  SHA256_Update(&context_, &digest, sizeof digest);
  return *this;
}

DigestBuilder& DigestBuilder::Add(uint64_t number) {
  SHA256_Update(&context_, &number, sizeof number);
  return *this;
}

DigestBuilder& DigestBuilder::AddTag(char tag) {
  SHA256_Update(&context_, &tag, 1);
  return *this;
}

Digest DigestBuilder::Finish() { return Finalise(context_); }

}  // namespace penstock
