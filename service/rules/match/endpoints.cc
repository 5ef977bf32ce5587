#include "service/rules/match/endpoints.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "service/rules/match/target.h"
#include "service/rules/route_syntax.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

// Bounds the depth of a search.
constexpr size_t kMostSegments = 64;

constexpr std::array<std::string_view, 20> kMethods = {
    "GET",     "POST",  "PUT",   "PATCH",  "DELETE", "HEAD",     "OPTIONS",
    "CONNECT", "TRACE", "QUERY", "PURGE",  "MKCOL",  "PROPFIND", "PROPPATCH",
    "COPY",    "MOVE",  "LOCK",  "UNLOCK", "REPORT", "SEARCH"};

absl::Status Malformed(std::string_view text, std::string_view cause) {
  return absl::InvalidArgumentError(absl::StrCat("endpoint ", Quoted(text), " ", cause));
}

bool Covers(std::string_view wanted, std::string_view method) {
  return wanted.empty() || absl::EqualsIgnoreCase(wanted, method) ||
         (wanted == "GET" && absl::EqualsIgnoreCase(method, "HEAD"));
}

}  // namespace

absl::StatusOr<std::string> ParseMethod(std::string_view text) {
  std::string method = absl::AsciiStrToUpper(text);
  if (std::ranges::count(kMethods, method) > 0) return method;
  return absl::InvalidArgumentError(
      absl::StrCat("unknown method ", Quoted(text), SpellingHint(text, kMethods)));
}

absl::StatusOr<EndpointTemplate> EndpointTemplate::Parse(std::string_view text, bool ignore_case) {
  EndpointTemplate endpoint;
  std::string_view path = absl::StripAsciiWhitespace(text);
  if (!path.starts_with('/') && !StartsLikeRegex(path)) {
    const std::string_view word = path.substr(0, path.find_first_of(" \t"));
    path = absl::StripLeadingAsciiWhitespace(path.substr(word.size()));
    if (path.empty() || path == "*") path = "/*";
    if (absl::StrContains(word, '/') || (!path.starts_with('/') && !StartsLikeRegex(path))) {
      return Malformed(text, "needs a path that starts with /, as in GET /v1/links");
    }
    const absl::StatusOr<std::string> method = word == "*" ? std::string() : ParseMethod(word);
    if (!method.ok()) return method.status();
    endpoint.method = *method;
  }
  if (std::ranges::count(path, '{') != std::ranges::count(path, '}')) {
    return Malformed(text, "has an unpaired brace");
  }
  const size_t query = path.find_first_of("?#");
  if (query < path.size() - 1 && absl::ascii_isalpha(path[query + 1]) && path[query - 1] != '(') {
    return Malformed(text, "has more than a path; put parameters under query");
  }
  const absl::StatusOr<PlainRoute> route = ReadRoute(path);
  if (!route.ok()) return Malformed(text, route.status().message());
  if (path.find_first_of(" \t#") != std::string_view::npos) {
    return Malformed(
        text, "has a space or # in its path; write %20 or %23, or a list for several endpoints");
  }

  std::string normal;
  NormalisePath(route->path, Reading::kUsual, ignore_case, normal);
  endpoint.segments = absl::StrSplit(normal, '/', absl::SkipEmpty());
  if (endpoint.segments.size() > kMostSegments) {
    return Malformed(text, absl::StrCat("has more than ", kMostSegments, " segments"));
  }
  endpoint.open_ended = route->open_ended;
  endpoint.ends_in_braces = route->ends_in_braces;
  path = path.substr(0, path.find_last_not_of('/') + 1);
  if (!route->open_ended && path.ends_with('*')) {
    endpoint.open_ended = true;
    if (path.ends_with("/*") || path.ends_with("/**")) endpoint.segments.pop_back();
  }
  if (std::ranges::count(endpoint.segments, "**") > 0) {
    return Malformed(text, "can have ** only at its end");
  }
  return endpoint;
}

std::string EndpointTemplate::Canonical() const {
  return absl::StrCat(method, " /", absl::StrJoin(segments, "/"), open_ended ? "/**" : "");
}

std::string EndpointTemplate::ReleasedCanonical() const {
  if (!ends_in_braces) return Canonical();
  // The first release took any parameter in braces for one segment.
  EndpointTemplate released = {.method = method, .segments = segments};
  released.segments.emplace_back("*");
  return released.Canonical();
}

void EndpointIndex::Add(const EndpointTemplate& endpoint, uint32_t id) {
  uint32_t at = 0;
  for (const std::string& segment : endpoint.segments) {
    Node& node = nodes_[at];
    auto& children = absl::StrContains(segment, '*') ? node.partial : node.literal;
    uint32_t& child = segment == "*" ? node.any : children[segment];
    if (child == 0) child = static_cast<uint32_t>(nodes_.size());
    at = child;
    if (at == nodes_.size()) nodes_.emplace_back();
  }
  Endings& endings = endpoint.open_ended ? nodes_[at].open : nodes_[at].closed;
  endings.push_back({.method = endpoint.method, .id = id});
  // HEAD before GET, and both before any method.
  std::ranges::sort(endings, std::ranges::greater(), &Ending::method);
}

void EndpointIndex::BuildIndex() {
  for (Node& node : nodes_) {
    // In a set order, since the first match picks the bucket on every instance.
    std::vector<std::pair<std::string, uint32_t>> partial(node.partial.begin(), node.partial.end());
    std::ranges::sort(partial, std::ranges::greater());
    for (const auto& [pattern, child] : partial) node.partial_index.Add(pattern, child);
    node.partial_index.BuildIndex();
  }
}

void EndpointIndex::Find(std::string_view method, std::string_view path,
                         std::vector<uint32_t>& ids) const {
  Search(nodes_.front(), method, path.substr(1), ids);
}

void EndpointIndex::Search(const Node& node, std::string_view method, std::string_view rest,
                           std::vector<uint32_t>& ids) const {
  const auto append = [&](const Endings& endings) {
    for (const Ending& ending : endings) {
      if (Covers(ending.method, method)) ids.push_back(ending.id);
    }
  };
  if (rest.empty()) {
    append(node.closed);
  } else {
    const std::string_view segment = rest.substr(0, rest.find('/'));
    rest.remove_prefix(std::min(rest.size(), segment.size() + 1));
    if (const auto child = node.literal.find(segment); child != node.literal.end()) {
      Search(nodes_[child->second], method, rest, ids);
    }
    if (!node.partial_index.empty()) {
      node.partial_index.Find(segment,
                              [&](uint32_t child) { Search(nodes_[child], method, rest, ids); });
    }
    if (node.any != 0) Search(nodes_[node.any], method, rest, ids);
  }
  append(node.open);
}

}  // namespace penstock
