#include "service/rules/compile/terms_compiler.h"

#include <algorithm>
#include <chrono>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "service/rules/limit_syntax.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

constexpr Micros kDefaultLongestPenalty = std::chrono::days(1);
constexpr int kLargestFactor = 1000;

// Returns zero unless `text` is a status. In "4xx", each x stands for `digit`.
int StatusOf(std::string_view text, char digit) {
  std::string digits = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (digits.size() == 3 && digits.ends_with("xx")) digits.replace(1, 2, 2, digit);
  int status = 0;
  return absl::SimpleAtoi(digits, &status) && status >= kLeastStatus && status <= kMostStatus
             ? status
             : 0;
}

StatusSet CompileStatuses(std::span<const Text> items, Diagnostics& diagnostics) {
  StatusSet statuses;
  for (const Text& item : items) {
    const std::pair<std::string_view, std::string_view> ends =
        absl::StrSplit(item.text, absl::MaxSplits('-', 1));
    const int least = StatusOf(ends.first, '0');
    const int most = StatusOf(ends.first == item.text ? ends.first : ends.second, '9');
    if (least == 0 || most < least) {
      diagnostics.Fail(item.line, absl::StrCat(Quoted(item.text),
                                               " is no HTTP status; write 401, 4xx or 500-504"));
      continue;
    }
    for (int status = least; status <= most; ++status) statuses.set(status);
  }
  return statuses;
}

Micros CompileSpan(const Text& written, std::string_view name, Diagnostics& diagnostics) {
  constexpr std::chrono::milliseconds kTick(1);
  const Micros span = diagnostics.Parse(written, ParseDuration);
  if (span < kTick || span > kMaxPeriod || span % kTick != Micros::zero()) {
    diagnostics.Fail(
        written.line,
        absl::StrCat(name, " must be whole milliseconds, from 1 millisecond to 366 days"));
  }
  return span;
}

Penalty CompilePenalty(const GrantTermsSpec& spec, Diagnostics& diagnostics) {
  if (spec.penalty_for.empty()) {
    diagnostics.Fail(spec.penalty_line, "a penalty needs its length, as in {for: 15m}");
    return {};
  }
  Penalty penalty = {.first = CompileSpan(spec.penalty_for, "for", diagnostics)};
  if (!spec.penalty_factor.empty() &&
      !(absl::SimpleAtod(spec.penalty_factor.text, &penalty.factor) && penalty.factor >= 1 &&
        penalty.factor <= kLargestFactor)) {
    diagnostics.Fail(spec.penalty_factor.line,
                     absl::StrCat("factor must be a number from 1 to ", kLargestFactor));
  }
  if (spec.penalty_max.empty()) {
    penalty.most =
        penalty.factor > 1 ? std::max(penalty.first, kDefaultLongestPenalty) : penalty.first;
  } else {
    penalty.most = CompileSpan(spec.penalty_max, "max", diagnostics);
  }
  if (penalty.most < penalty.first) {
    diagnostics.Fail(spec.penalty_max.line, "max must be at least as long as for");
  }
  return penalty;
}

int64_t CompileReserve(const RuleSpec& spec, const PolicyRule& rule, Diagnostics& diagnostics) {
  const Text& written = spec.terms.reserve;
  const int64_t reserve = diagnostics.Parse(written, ParseCount);
  if (rule.meter.empty()) diagnostics.Fail(written.line, "reserve goes only with meter");
  if (reserve < 1 || reserve > kMaxCount) {
    diagnostics.Fail(written.line, absl::StrCat("reserve must be from 1 to ", kMaxCount));
  }
  for (const Limit& limit : rule.limits) {
    if (limit.count == 0 || reserve <= std::max(limit.count, Capacity(limit))) continue;
    diagnostics.Warn(written.line,
                     absl::StrCat("reserve is more than ", FormatRate(limit),
                                  " holds, so every call without a smaller estimate is refused"));
  }
  return reserve;
}

void CheckStatuses(const RuleSpec& spec, const PolicyRule& rule, const GrantTerms& terms,
                   Diagnostics& diagnostics) {
  if (!rule.meter.empty() && terms.reserve == 0) {
    diagnostics.Fail(spec.line, "a meter that counts or clears by status needs reserve");
  }
  if (!terms.clears) return;
  const uint32_t line = spec.terms.clear_status.front().line;
  if ((terms.count_status & terms.clear_status).any()) {
    diagnostics.Fail(line, "no status can be in both count_status and clear_status");
  }
  const auto names_account = [](const Dimension& each) {
    using enum Dimension::Kind;
    return each.kind == kKey || each.kind == kWorkspace || each.kind == kAttribute;
  };
  if (std::ranges::none_of(rule.per, names_account)) {
    diagnostics.Fail(line,
                     "clear_status needs key, workspace or a custom attribute in per; otherwise a "
                     "guesser could clear the count by logging in to an account of their own");
  }
}

}  // namespace

std::shared_ptr<const GrantTerms> CompileTerms(const RuleSpec& spec, const PolicyRule& rule,
                                               Diagnostics& diagnostics) {
  const GrantTermsSpec& written = spec.terms;
  const bool wants_status = !written.count_status.empty() || !written.clear_status.empty();
  const bool reserves = wants_status || !written.reserve.empty();
  if (!spec.concurrent.empty()) {
    if (reserves || written.penalty_line != 0) {
      diagnostics.Fail(
          spec.concurrent.line,
          "concurrent does not go with reserve, count_status, clear_status or penalty");
    }
    return nullptr;
  }
  if (!reserves && written.penalty_line == 0 && spec.lease.empty()) return nullptr;

  GrantTerms terms = {.count_status = CompileStatuses(written.count_status, diagnostics),
                      .clear_status = CompileStatuses(written.clear_status, diagnostics),
                      .clears = !written.clear_status.empty(),
                      .wants_status = wants_status};
  if (!written.reserve.empty()) terms.reserve = CompileReserve(spec, rule, diagnostics);
  if (written.penalty_line != 0) terms.penalty = CompilePenalty(written, diagnostics);
  if (wants_status) CheckStatuses(spec, rule, terms, diagnostics);
  if (reserves && rule.count_refused) {
    diagnostics.Fail(spec.line,
                     "count_refused does not go with reserve, count_status or clear_status");
  }
  if (!spec.lease.empty()) {
    if (!reserves && rule.meter.empty()) {
      diagnostics.Fail(spec.lease.line,
                       "lease goes only with concurrent, meter, count_status or clear_status");
    }
    terms.lease = CompileSpan(spec.lease, "lease", diagnostics);
  }
  return std::make_shared<const GrantTerms>(terms);
}

}  // namespace penstock
