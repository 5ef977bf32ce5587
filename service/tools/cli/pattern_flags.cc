#include "service/tools/cli/pattern_flags.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_cat.h"
#include "service/rules/limit_syntax.h"
#include "service/tools/cli/terminal.h"

namespace penstock {

void PatternFlags::Declare(Flags& flags) {
  using enum Pattern::Kind;
  flags.Group("A pattern, in place of INPUT");
  flags.Choice<std::optional<Pattern::Kind>>(
      {.name = "--pattern", .help = "Even calls, volleys, or as many as the limits allow"}, kind,
      {{"steady", kSteady}, {"bursty", kBursty}, {"greedy", kGreedy}});
  flags.Parsed({"--rate", "RATE", "Of each caller, such as 12/second"}, rate, ParseRate);
  flags.Number({"--volley", "N", "Calls at once, if bursty (default: the N of --rate)"}, volley, 1,
               kMaxCount);
  flags.Parsed({"--duration", "DURATION", "How long it goes on (default: 5m)"}, duration,
               ParseDuration);
  flags.Texts({"--key", "KEY", "A caller's API key; repeat it for more callers"}, keys);
  flags.Text({"--ip", "ADDRESS", "Their address (default: 192.0.2.1)"}, ip);
  flags.Text({"--endpoint", "ENDPOINT", "What they call (default: 'GET /')"}, endpoint);
  flags.NamedValues({"--attribute", "NAME=VALUE", "A custom attribute; may be repeated"}, named);
  flags.Number({"--cost", "N", "Of each call (default: its price, or 1)"}, cost, 1, kMaxCount);
}

absl::StatusOr<Pattern> PatternFlags::Make() {
  Pattern pattern = {.kind = kind.value_or(Pattern::Kind::kSteady),
                     .rate = rate.value_or(Rate()),
                     .duration = duration.value_or(std::chrono::minutes(5))};
  pattern.volley = volley > 0 ? volley : pattern.rate.count;
  if (rate.has_value() == (pattern.kind == Pattern::Kind::kGreedy)) {
    return absl::InvalidArgumentError(rate ? "a greedy caller has no --rate; leave it out"
                                           : "the pattern needs a --rate, such as 12/second");
  }
  if (volley > 0 && pattern.kind != Pattern::Kind::kBursty) {
    return absl::InvalidArgumentError("--volley needs --pattern bursty");
  }
  if (pattern.duration <= Micros::zero() || pattern.duration > kMaxRefill) {
    return absl::InvalidArgumentError("--duration must be above zero and at most ten years");
  }
  if (ip.empty()) ip = "192.0.2.1";
  if (endpoint.empty()) endpoint = "GET /";
  if (keys.empty()) keys.emplace_back();
  for (const auto& [name, value] : named) attributes.push_back({.name = name, .value = value});
  Request caller = {.cost = std::max<int64_t>(cost, 1),
                    .has_own_cost = cost > 0,
                    .call = {.ip = ip, .attributes = attributes}};
  caller.status = ReadStatus(FindAttribute(caller.call, "status"));
  if (!IsAddress(ip)) return absl::InvalidArgumentError("--ip must be an IPv4 or IPv6 address");
  if (!SetEndpoint(endpoint, caller.call)) {
    return absl::InvalidArgumentError("--endpoint must be like 'GET /v1/links' or '/v1/links'");
  }
  for (const std::string& key : keys) {
    caller.call.key = key;
    pattern.callers.push_back(caller);
  }
  return pattern;
}

std::string Describe(const Pattern& pattern) {
  const std::string rate = FormatRate({.count = pattern.rate.count, .period = pattern.rate.period});
  std::string how = "as fast as the limits allow";
  if (pattern.kind == Pattern::Kind::kSteady) how = "at a steady " + rate;
  if (pattern.kind == Pattern::Kind::kBursty) {
    how = absl::StrCat("at ", rate, " in volleys of ", Grouped(pattern.volley));
  }
  return absl::StrCat(Counted(std::ssize(pattern.callers), "caller"), " ", how, " for ",
                      FormatSpan(pattern.duration));
}

}  // namespace penstock
