#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "service/net/limits.h"

namespace penstock::net {

// Reads one HTTP/1.1 request at a time from bytes that arrive in any pieces. Boost.Beast does the
// parsing; this class keeps a copy of the request, and keeps Beast's headers out of other files.
class HttpParser {
 public:
  enum class Result : uint8_t {
    kIncomplete,
    // The headers have ended, and the client waits for "100 Continue" before it sends the body.
    kAwaitsContinue,
    kComplete,
    // After each of the rest, the connection's next bytes cannot be trusted.
    kMalformed,
    kHeadersTooLarge,
    kBodyTooLarge,
  };

  // `limits` must outlive the parser.
  explicit HttpParser(const TransportLimits& limits);
  ~HttpParser();

  // Removes from `bytes` what it has read. If the request is incomplete, pass what is left again,
  // followed by the next bytes.
  Result Parse(std::string_view& bytes);

  // Forgets the request, to read the next.
  void Reset();

  // Returns how much of the request the parser has copied. Zero between requests.
  size_t buffered_bytes() const;

  // These describe a complete request. The views last until Reset.
  // The method is "OTHER" unless it is PATCH or one of RFC 9110.
  std::string_view method() const;
  std::string_view target() const;
  absl::InlinedVector<std::string_view, 1> headers(std::string_view name) const;
  std::string_view body() const;
  bool is_http_1_0() const;
  bool keep_alive() const;

 private:
  struct Request;
  class Reader;
  struct State;

  bool HasClearFraming() const;

  std::unique_ptr<State> state_;
};

}  // namespace penstock::net
