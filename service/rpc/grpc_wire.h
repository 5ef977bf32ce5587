#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "service/base/time.h"

// What gRPC adds to HTTP/2.
namespace penstock::rpc {

// Before each message: a flag that says if it is compressed, and its length.
inline constexpr size_t kPrefixBytes = 5;

enum class Encoding : uint8_t { kIdentity, kGzip, kDeflate, kUnsupported };
inline constexpr std::string_view kAcceptedEncodings = "identity,deflate,gzip";

Encoding ParseEncoding(std::string_view name);

bool IsGrpcContentType(std::string_view content_type);

// Reads a grpc-timeout, rounding down.
std::optional<Micros> ParseTimeout(std::string_view text);

// Returns `text` as a grpc-message: percent-encoded, and cut to a size that any client accepts.
std::string EncodeStatusMessage(std::string_view text);

// Writes the prefix of an uncompressed message.
void WritePrefix(size_t message_bytes, char* prefix);

// Returns the length of the message that `bytes` begin with, prefix included, or zero if the prefix
// is incomplete. Fails if the length is past `max_message_bytes`.
absl::StatusOr<size_t> FramedSize(std::string_view bytes, size_t max_message_bytes);

// Returns the message, as a view into `inflated`. It stops at `max_message_bytes`, so a small input
// cannot take much time or memory.
absl::StatusOr<std::string_view> Decompress(std::string_view compressed, Encoding encoding,
                                            size_t max_message_bytes, std::string& inflated);

// Returns the message in `framed`, which must be exactly FramedSize long. The result is a view into
// `framed` or, if the message was compressed, into `inflated`.
absl::StatusOr<std::string_view> Unframe(std::string_view framed, Encoding encoding,
                                         size_t max_message_bytes, std::string& inflated);

}  // namespace penstock::rpc
