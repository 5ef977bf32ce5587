#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace penstock {

// A value as its source wrote it, with its place there. An empty one was left out. A source that
// has no lines numbers its items.
struct Text {
  std::string_view text;
  uint32_t line = 0;

  bool empty() const { return text.empty(); }
};

// Whether a message may quote a word, which in some places may be an API key.
enum class Secrecy : uint8_t { kPublic, kMayBeKey };

// Collects the first error and the warnings of one load, each as "origin:line: cause". After an
// error, readers and compilers go on with harmless defaults, so they seldom need to check `ok`.
class Diagnostics {
 public:
  // Sets the file or other resource that later messages are about.
  void set_origin(std::string_view origin) { origin_ = origin; }
  const std::string& origin() const { return origin_; }

  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

  void Fail(uint32_t line, std::string_view cause);
  void Warn(uint32_t line, std::string_view cause);

  // Fails with "unknown `what` 'word'" and the nearest valid spelling.
  void FailUnknown(const Text& word, std::string_view what, std::span<const std::string_view> valid,
                   Secrecy secrecy = Secrecy::kPublic);

  // Returns what `parser` makes of the text and `arguments`. If that is an error, fails with it and
  // returns a default.
  template <typename Parser, typename... Arguments>
  auto Parse(const Text& written, Parser parser, Arguments... arguments) {
    auto parsed = parser(written.text, arguments...);
    if (!parsed.ok()) Fail(written.line, parsed.status().message());
    return std::move(parsed).value_or(typename decltype(parsed)::value_type());
  }

 private:
  std::string origin_;
  absl::Status status_;
  std::vector<std::string> warnings_;
};

}  // namespace penstock
