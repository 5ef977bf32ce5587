#include "service/rpc/request_checker.h"

#include <nghttp2/nghttp2.h>

#include <array>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"

namespace penstock::rpc {
namespace {

using Field = RequestChecker::Field;

struct KnownField {
  std::string_view name;
  Field field = Field::kOther;
  // A value that needs no check.
  std::string_view usual;
};

constexpr auto kKnownFields = std::to_array<KnownField>({
    {":method", Field::kMethod, "POST"},
    {":scheme", Field::kScheme, "http"},
    {":path", Field::kPath},
    {":authority", Field::kAuthority},
    {"te", Field::kTe, "trailers"},
    {"content-type", Field::kContentType, "application/grpc"},
    {"grpc-timeout", Field::kTimeout},
    {"grpc-encoding", Field::kEncoding},
    {"content-length", Field::kContentLength},
    // Envoy and gRPC's own clients send these with every call.
    {"x-envoy-internal", Field::kOther, "true"},
    {"x-forwarded-for"},
    {"x-envoy-expected-rq-timeout-ms"},
    {"user-agent"},
    {"grpc-accept-encoding"},
    // These belong to HTTP/1.
    {"connection", Field::kMalformed},
    {"keep-alive", Field::kMalformed},
    {"proxy-connection", Field::kMalformed},
    {"transfer-encoding", Field::kMalformed},
    {"upgrade", Field::kMalformed},
});

constexpr unsigned Bit(Field field) { return 1U << static_cast<unsigned>(field); }

bool Passes(int (*check)(const uint8_t*, size_t), std::string_view text) {
  return check(reinterpret_cast<const uint8_t*>(text.data()), text.size()) != 0;
}

// Space around a value is let through. Envoy passes on some of an end client's
// headers for tracing, and would admit the request if the call failed.
Field Classify(std::string_view name, std::string_view value) {
  // Unrolled, each comparison is of a known length with known bytes.
#pragma GCC unroll 32
  for (const KnownField& known : kKnownFields) {
    if (name != known.name) continue;
    const bool valid = known.field == Field::kPath || value == known.usual ||
                       Passes(nghttp2_check_header_value, value);
    return valid ? known.field : Field::kMalformed;
  }
  const bool valid = !name.starts_with(':') && Passes(nghttp2_check_header_name, name) &&
                     Passes(nghttp2_check_header_value, value);
  return valid ? Field::kOther : Field::kMalformed;
}

}  // namespace

Field RequestChecker::OnField(std::string_view name, std::string_view value) {
  const Field field = Classify(name, value);
  return Accept(field, value) ? field : Field::kMalformed;
}

bool RequestChecker::Accept(Field field, std::string_view value) {
  if (field <= Field::kPath) {
    const bool repeated = (pseudo_headers_ & Bit(field)) != 0;
    pseudo_headers_ |= Bit(field);
    return !repeated && !past_pseudo_headers_ && !value.empty();
  }
  past_pseudo_headers_ = true;
  if (field == Field::kTe) return value == "trailers" || absl::EqualsIgnoreCase(value, "trailers");
  if (field != Field::kContentLength) return true;
  return !content_length_ && absl::SimpleAtoi(value, &content_length_.emplace());
}

bool RequestChecker::IsValidPath(std::string_view path) {
  return path == "*" || (path.starts_with('/') && Passes(nghttp2_check_path, path));
}

bool RequestChecker::OnHeadersEnd() {
  constexpr unsigned kRequired = Bit(Field::kMethod) | Bit(Field::kScheme) | Bit(Field::kPath);
  past_pseudo_headers_ = true;
  return (pseudo_headers_ & kRequired) == kRequired;
}

}  // namespace penstock::rpc
