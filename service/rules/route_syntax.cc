#include "service/rules/route_syntax.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

// What a parameter stands for.
enum class Span : uint8_t { kOneSegment, kOneOrMore, kZeroOrMore };

struct Form {
  std::string_view before;
  std::string_view after;
  Span span;
};

// What frameworks write before and after a parameter's name. None has a type or a pattern.
constexpr std::initializer_list<Form> kForms = {
    {"{", "}", Span::kOneSegment},       {"${", "}", Span::kOneSegment},
    {"{", ":str}", Span::kOneSegment},   {"{", "=*}", Span::kOneSegment},
    {"{", ":[^/]+}", Span::kOneSegment}, {"<", ">", Span::kOneSegment},
    {"<str:", ">", Span::kOneSegment},   {"<string:", ">", Span::kOneSegment},
    {"[", "]", Span::kOneSegment},       {"<path:", ">", Span::kOneOrMore},
    {"{", ":.+}", Span::kOneOrMore},     {":", "+", Span::kOneOrMore},
    {"[...", "]", Span::kOneOrMore},     {"{", ":path}", Span::kZeroOrMore},
    {"{", "...}", Span::kZeroOrMore},    {"{*", "}", Span::kZeroOrMore},
    {"{**", "}", Span::kZeroOrMore},     {"{", "=**}", Span::kZeroOrMore},
    {"{", ":.*}", Span::kZeroOrMore},    {"{", ":*}", Span::kZeroOrMore},
    {":", "*", Span::kZeroOrMore},       {"<", "..>", Span::kZeroOrMore},
    {"[[...", "]]", Span::kZeroOrMore},
};

bool IsNameByte(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '-' || !absl::ascii_isascii(c);
}

bool HasAny(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [text](auto part) { return absl::StrContains(text, part); });
}

// Removes the parameter at the start of `text`, if there is one.
std::optional<Span> TakeParameter(std::string_view& text) {
  for (const Form& form : kForms) {
    std::string_view rest = text;
    if (!absl::ConsumePrefix(&rest, form.before)) continue;
    // A name in braces may be a field's path, as in {book.name}.
    const auto in_name = [&](char c) {
      return IsNameByte(c) || (c == '.' && form.before == "{" && form.after != "...}");
    };
    const std::string_view name(rest.begin(), std::ranges::find_if_not(rest, in_name));
    rest.remove_prefix(name.size());
    const bool is_class = form.before == "[" && absl::StrContains(name, '-');
    if (is_class || name.ends_with('.') || !absl::ConsumePrefix(&rest, form.after)) continue;
    text = rest;
    return form.span;
  }
  return std::nullopt;
}

// Splits at the slashes that are outside brackets.
std::vector<std::string_view> Segments(std::string_view path) {
  std::vector<std::string_view> segments;
  size_t start = 0;
  int depth = 0;
  for (size_t at = 0; at <= path.size(); ++at) {
    if (at == path.size() || (path[at] == '/' && depth <= 0)) {
      if (at > start) segments.push_back(path.substr(start, at - start));
      start = at + 1;
    } else {
      depth += static_cast<int>(absl::StrContains("{[<(", path[at])) -
               static_cast<int>(absl::StrContains("}]>)", path[at]));
    }
  }
  return segments;
}

// Returns the segment with "*" for each parameter, or nothing if it has a type or a pattern.
std::optional<std::string> PlainSegment(std::string_view segment) {
  // To some frameworks "*name" is the rest of the path, and to others a segment that ends in
  // "name".
  if (segment.size() > 1 && segment[0] == '*' && absl::ascii_isalpha(segment[1]) &&
      std::ranges::all_of(segment.substr(1), IsNameByte)) {
    return std::nullopt;
  }
  std::string plain;
  while (!segment.empty()) {
    if (const auto span = segment[0] == ':' ? std::nullopt : TakeParameter(segment)) {
      if (*span != Span::kOneSegment || segment.starts_with('+')) return std::nullopt;
      plain += '*';
    } else if (segment.size() > 1 && segment[0] == ':' &&
               (plain.empty() || plain.ends_with('.') || plain.ends_with('-'))) {
      segment = {std::find_if_not(segment.begin() + 1, segment.end(), IsNameByte), segment.end()};
      if (segment.starts_with('(')) return std::nullopt;
      if (segment.starts_with(':')) segment = {std::ranges::find(segment, '.'), segment.end()};
      plain += '*';
    } else if (absl::StrContains("{}[]<>\\|^?/", segment[0]) || segment == "$" ||
               HasAny(segment.substr(0, 2), {".*", ".+", "(.", "(:", ")+", ")*"})) {
      return std::nullopt;
    } else {
      plain += segment[0];
      segment.remove_prefix(1);
    }
  }
  return plain;
}

// Returns the nearest route that Penstock can match.
std::string Suggestion(std::string_view path) {
  path = absl::StripLeadingAsciiWhitespace(absl::StripPrefix(absl::StripPrefix(path, "~"), "*"));
  path = absl::StripSuffix(absl::StripSuffix(absl::StripPrefix(path, "^"), "$"), "/?");
  const std::string unescaped = absl::StrReplaceAll(
      path, {{"\\/", "/"}, {"\\.", "."}, {"(?i)", ""}, {"(.:format)", ""}, {"(/", "/("}});
  std::string route;
  for (const std::string_view segment : Segments(unescaped)) {
    if (PlainSegment(segment)) {
      absl::StrAppend(&route, "/", segment);
    } else if (HasAny(segment, {"*", ".+", "path", "..", "?}", "(:"}) || segment.ends_with('?') ||
               (segment.starts_with(':') && segment.ends_with('+'))) {
      const std::string_view start(segment.begin(), std::ranges::find_if_not(segment, IsNameByte));
      return absl::StrCat(route, "/", start, "*");
    } else {
      route += "/{name}";
    }
  }
  return route.empty() ? "/" : route;
}

}  // namespace

bool StartsLikeRegex(std::string_view text) { return text.find_first_of("^~(.") == 0; }

absl::StatusOr<PlainRoute> ReadRoute(std::string_view path) {
  const auto unsupported = [path] {
    return absl::InvalidArgumentError(absl::StrCat(
        "has a type, a pattern or an optional part, which Penstock does not check; write ",
        Quoted(Suggestion(path)),
        " or a list of endpoints, where {name} is any text in a segment and a last * is any path"));
  };
  if (StartsLikeRegex(path)) return unsupported();
  PlainRoute route;
  // Go ends a route with {$} to say that it covers nothing below.
  for (const std::string_view segment : Segments(absl::StripSuffix(path, "{$}"))) {
    if (route.open_ended) return unsupported();
    std::string_view rest = segment;
    const std::optional<Span> span = TakeParameter(rest);
    if (span && *span != Span::kOneSegment && rest.empty()) {
      route.open_ended = true;
      route.ends_in_braces = segment.starts_with('{') && *span == Span::kZeroOrMore;
      if (*span == Span::kOneOrMore) route.path += "/*";
    } else if (const std::optional<std::string> plain = PlainSegment(segment)) {
      absl::StrAppend(&route.path, "/", *plain);
    } else {
      return unsupported();
    }
  }
  return route;
}

}  // namespace penstock
