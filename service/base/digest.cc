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

}  // namespace

Digest Digest::Of(std::string_view bytes) {
  DigestBuilder builder;
  if (!bytes.empty()) builder.Append(bytes.data(), bytes.size());
  return builder.Finish();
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

DigestBuilder& DigestBuilder::Add(std::string_view text) {
  constexpr uint8_t kLong = 0xff;
  if (text.size() < kLong) {
    AddTag(static_cast<char>(text.size()));
  } else {
    AddTag(static_cast<char>(kLong)).Add(uint64_t{text.size()});
  }
  return text.empty() ? *this : Append(text.data(), text.size());
}

void DigestBuilder::AppendPastBlock(const void* bytes, size_t count) {
  if (!context_) {
    SHA256_Init(&context_.emplace());
    SHA256_Update(&*context_, block_.data(), size_);
  }
  SHA256_Update(&*context_, bytes, count);
}

Digest DigestBuilder::Finish() {
  if (context_) {
    SHA256_Final(block_.data(), &*context_);
    return FromBytes(block_.data());
  }
  // A one bit, zeros, and the length in bits.
  block_[size_] = 0x80;
  const uint64_t length = absl::byteswap(uint64_t{size_} * 8);
  std::memcpy(&block_[kOneBlock + 1], &length, sizeof length);
  SHA256_CTX context;
  SHA256_Init(&context);
  SHA256_Transform(&context, block_.data());
  return {.high = (uint64_t{context.h[0]} << 32U) | context.h[1],
          .low = (uint64_t{context.h[2]} << 32U) | context.h[3]};
}

}  // namespace penstock
