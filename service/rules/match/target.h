#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// An HTTP request's target, read as web servers route it. No input is an error.
namespace penstock {

struct Target {
  std::string_view path;
  // The query runs to the end of the target, because some servers do not stop at a fragment.
  std::string_view query;
};

// Drops the scheme and host of an absolute target, and a fragment after the path.
Target SplitTarget(std::string_view target);

// Servers disagree about some paths, and a rule must hold on all of them.
enum class Reading : uint8_t {
  // An escaped slash is part of its segment, and doubled slashes are merged first.
  kUsual,
  // The same, but ";" starts parameters, which are dropped.
  kNoParameters,
  // An escaped slash or a backslash parts segments, and ";" starts parameters.
  kLoose,
  // As RFC 3986: ".." also undoes the empty segment between two slashes.
  kLiteral,
};

// Whether the path is its own normal form, in every reading.
bool IsNormalPath(std::string_view path, bool ignore_case);

// Replaces `normal` with the path as "/a/b" or "/": escapes decoded, and no dot
// segment, empty segment or trailing slash.
void NormalisePath(std::string_view path, Reading reading, bool ignore_case, std::string& normal);

// Decodes the escapes and "+" in a query's name or value. The result points into `text` or
// `buffer`.
std::string_view DecodeQueryText(std::string_view text, std::string& buffer);

}  // namespace penstock
