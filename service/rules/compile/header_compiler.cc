#include "service/rules/compile/header_compiler.h"

#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

// Envoy drops a response with over 100 headers, and nginx one whose headers overflow a buffer.
constexpr size_t kMostRefusalHeaders = 16;
constexpr size_t kMostRefusalBytes = 2048;

constexpr auto kFormats =
    std::to_array<std::string_view>({"x-ratelimit", "ietf", "openai", "anthropic", "none"});

// These frame a response, or are ones that Penstock sends.
constexpr auto kReservedNames = std::to_array<std::string_view>(
    {"connection", "content-encoding", "content-length", "content-type", "date", "host",
     "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade", "ratelimit",
     "ratelimit-policy", "x-should-retry"});
constexpr auto kReservedStarts =
    std::to_array<std::string_view>({"retry-after", "x-ratelimit-limit", "x-ratelimit-remaining",
                                     "x-ratelimit-reset", "anthropic-ratelimit-", "x-penstock-"});

void ChooseFormats(std::span<const Text> names, HeaderOptions& options, Diagnostics& diagnostics) {
  if (!names.empty()) options.x_ratelimit = false;
  bool none = false;
  const std::array<bool*, kFormats.size()> flags = {&options.x_ratelimit, &options.ietf,
                                                    &options.openai, &options.anthropic, &none};
  for (const Text& name : names) {
    const auto* format = std::ranges::find(kFormats, absl::AsciiStrToLower(name.text));
    if (format == kFormats.end()) {
      diagnostics.FailUnknown(name, "header format", kFormats);
      return;
    }
    *flags[format - kFormats.begin()] = true;
  }
  if (none && names.size() > 1) {
    diagnostics.Fail(names.front().line, "headers: none does not go with another format");
  }
}

// Returns what is wrong with a header, or nothing.
std::string_view FaultOf(const HeaderSpec& header, const HeaderOptions& earlier) {
  const std::string name = absl::AsciiStrToLower(header.name.text);
  const auto fits_name = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  if (name.empty() || !std::ranges::all_of(name, fits_name)) {
    return "is not the name of a header, such as Access-Control-Allow-Origin";
  }
  if (std::ranges::count(kReservedNames, name) > 0 ||
      std::ranges::any_of(kReservedStarts, [&](auto start) { return name.starts_with(start); })) {
    return "is set by Penstock or by the proxy";
  }
  if (std::ranges::any_of(earlier.on_refusal, [&](const auto& other) {
        return absl::EqualsIgnoreCase(other.first, name);
      })) {
    return "is given twice";
  }
  const std::string_view value = absl::StripAsciiWhitespace(header.value.text);
  if (value.empty() || !std::ranges::all_of(value, absl::ascii_isprint)) {
    return "must have a value of one line of printable ASCII";
  }
  return "";
}

}  // namespace

HeaderOptions CompileHeaders(const PolicySpec& spec, Diagnostics& diagnostics) {
  HeaderOptions options;
  ChooseFormats(spec.headers, options, diagnostics);
  size_t bytes = 0;
  for (const HeaderSpec& header : spec.refusal_headers) {
    if (const std::string_view fault = FaultOf(header, options); !fault.empty()) {
      diagnostics.Fail(header.name.line,
                       absl::StrCat("in refusal_headers, ", Quoted(header.name.text), " ", fault));
    }
    bytes += header.name.text.size() + header.value.text.size();
    if (bytes > kMostRefusalBytes || options.on_refusal.size() == kMostRefusalHeaders) {
      diagnostics.Fail(header.name.line,
                       absl::StrCat("refusal_headers may have at most ", kMostRefusalHeaders,
                                    " headers, of ", kMostRefusalBytes, " bytes in all"));
      break;
    }
    options.on_refusal.emplace_back(header.name.text,
                                    absl::StripAsciiWhitespace(header.value.text));
  }
  return options;
}

}  // namespace penstock
