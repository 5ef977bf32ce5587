#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace penstock::rpc {

// Says whether one request is well-formed HTTP (RFC 9113, section 8), and which
// of its headers matter to gRPC. nghttp2 can do the first, but it looks at each
// byte of each header anew, which is a fifth of all that a call costs it.
class RequestChecker {
 public:
  enum class Field : uint8_t {
    // The pseudo-headers come first.
    kMethod,
    kScheme,
    kAuthority,
    kPath,
    kContentType,
    kTimeout,
    kEncoding,
    kTe,
    kContentLength,
    kOther,
    kMalformed,
  };

  // Checks a header or a trailer, and returns which it is. A path is left for IsValidPath, so that
  // the caller can skip one that it knows.
  Field OnField(std::string_view name, std::string_view value);
  static bool IsValidPath(std::string_view path);

  // Returns false if a required header is missing.
  bool OnHeadersEnd();

  void OnData(size_t bytes) { body_bytes_ += bytes; }

  // Returns false if the body is not as long as was announced.
  bool OnRequestEnd() const { return !content_length_ || *content_length_ == body_bytes_; }

 private:
  bool Accept(Field field, std::string_view value);

  std::optional<uint64_t> content_length_;
  uint64_t body_bytes_ = 0;
  // One bit for each Field.
  uint8_t pseudo_headers_ = 0;
  bool past_pseudo_headers_ = false;
};

}  // namespace penstock::rpc
