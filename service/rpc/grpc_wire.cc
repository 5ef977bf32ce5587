#include "service/rpc/grpc_wire.h"

#include <arpa/inet.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"

namespace penstock::rpc {
namespace {

constexpr size_t kMaxTimeoutDigits = 8;
// Clients refuse more than 8 KiB of trailers, and encoding can triple this.
constexpr size_t kMaxStatusMessageBytes = 2048;
constexpr int kGzipWindowBits = MAX_WBITS + 16;

absl::Status TooLarge(size_t max_message_bytes) {
  return absl::ResourceExhaustedError(
      absl::StrCat("the message is larger than the limit of ", max_message_bytes, " bytes"));
}

}  // namespace

absl::StatusOr<std::string_view> Decompress(std::string_view compressed, Encoding encoding,
                                            size_t max_message_bytes, std::string& inflated) {
  if (encoding != Encoding::kGzip && encoding != Encoding::kDeflate) {
    return absl::InternalError("the message is compressed, but the call has no grpc-encoding");
  }
  z_stream stream = {.next_in = reinterpret_cast<const Bytef*>(compressed.data()),
                     .avail_in = static_cast<uInt>(compressed.size())};
  int result = inflateInit2(&stream, encoding == Encoding::kGzip ? kGzipWindowBits : MAX_WBITS);
  const absl::Cleanup end = [&stream] { inflateEnd(&stream); };
  while (result == Z_OK && stream.total_out <= max_message_bytes) {
    inflated.resize(std::min(2 * stream.total_out + 1024, max_message_bytes + 1));
    stream.next_out = reinterpret_cast<Bytef*>(inflated.data()) + stream.total_out;
    stream.avail_out = static_cast<uInt>(inflated.size() - stream.total_out);
    result = inflate(&stream, Z_NO_FLUSH);
  }
  if (stream.total_out > max_message_bytes) return TooLarge(max_message_bytes);
  if (result != Z_STREAM_END || stream.avail_in != 0) {
    return absl::InternalError("the message cannot be decompressed");
  }
  return std::string_view(inflated.data(), stream.total_out);
}

Encoding ParseEncoding(std::string_view name) {
  if (name == "identity") return Encoding::kIdentity;
  if (name == "gzip") return Encoding::kGzip;
  if (name == "deflate") return Encoding::kDeflate;
  return Encoding::kUnsupported;
}

bool IsGrpcContentType(std::string_view content_type) {
  return absl::ConsumePrefix(&content_type, "application/grpc") &&
         (content_type.empty() || content_type[0] == '+' || content_type[0] == ';');
}

std::optional<Micros> ParseTimeout(std::string_view text) {
  if (text.size() < 2 || text.size() > kMaxTimeoutDigits + 1) return std::nullopt;
  int64_t count = 0;
  for (const char digit : text.substr(0, text.size() - 1)) {
    if (!absl::ascii_isdigit(digit)) return std::nullopt;
    count = count * 10 + (digit - '0');
  }
  switch (text.back()) {
    case 'H':
      return std::chrono::hours(count);
    case 'M':
      return std::chrono::minutes(count);
    case 'S':
      return std::chrono::seconds(count);
    case 'm':
      return std::chrono::milliseconds(count);
    case 'u':
      return Micros(count);
    case 'n':
      return std::chrono::floor<Micros>(std::chrono::nanoseconds(count));
    default:
      return std::nullopt;
  }
}

std::string EncodeStatusMessage(std::string_view text) {
  text = text.substr(0, kMaxStatusMessageBytes);
  std::string encoded;
  for (size_t i = 0; i < text.size(); ++i) {
    // HTTP/2 forbids a space at either end of a value.
    const bool inner_space = text[i] == ' ' && i != 0 && i + 1 != text.size();
    if (inner_space || (absl::ascii_isgraph(text[i]) && text[i] != '%')) {
      encoded.push_back(text[i]);
    } else {
      absl::StrAppendFormat(&encoded, "%%%02X", static_cast<uint8_t>(text[i]));
    }
  }
  return encoded;
}

void WritePrefix(size_t message_bytes, char* prefix) {
  const uint32_t length = htonl(static_cast<uint32_t>(message_bytes));
  prefix[0] = 0;
  std::memcpy(prefix + 1, &length, sizeof length);
}

absl::StatusOr<size_t> FramedSize(std::string_view bytes, size_t max_message_bytes) {
  if (bytes.size() < kPrefixBytes) return 0;
  uint32_t length = 0;
  std::memcpy(&length, bytes.data() + 1, sizeof length);
  if (ntohl(length) > max_message_bytes) return TooLarge(max_message_bytes);
  return kPrefixBytes + ntohl(length);
}

absl::StatusOr<std::string_view> Unframe(std::string_view framed, Encoding encoding,
                                         size_t max_message_bytes, std::string& inflated) {
  const std::string_view message = framed.substr(kPrefixBytes);
  if (framed[0] == 0) return message;
  if (framed[0] != 1) return absl::InternalError("the message has an unknown flag");
  return Decompress(message, encoding, max_message_bytes, inflated);
}

}  // namespace penstock::rpc
