#include "service/api/header_formats.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/civil_time.h"
#include "service/api/answer.h"

namespace penstock {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// Proxies refuse a response whose headers overflow a buffer.
constexpr size_t kLongestIetfField = 2048;
// The SDKs of OpenAI and Anthropic disregard a longer wait, and retry at once.
constexpr Micros kLongestSdkWait = seconds(60);

constexpr std::string_view kRequests = "requests";
constexpr std::string_view kTokens = "tokens";
constexpr std::string_view kInputTokens = "input-tokens";
constexpr std::string_view kOutputTokens = "output-tokens";

int64_t Left(const Decision& decision, size_t index) {
  return std::max<int64_t>(decision.outcome(index).remaining, 0);
}

// Appends text to the inside of a structured field's string, which may hold only printable ASCII.
void AppendEscaped(std::string& field, std::string_view text) {
  for (const char c : text) {
    if (!absl::ascii_isprint(c) || c == '%') {
      absl::StrAppendFormat(&field, "%%%02X", static_cast<unsigned char>(c));
    } else {
      if (c == '"' || c == '\\') field += '\\';
      field += c;
    }
  }
}

// Starts an item with its limit's name: the rule's, with a number if the rule has several limits.
void AppendItem(std::string& field, const Decision& decision, size_t index) {
  const std::vector<const Rule*>& rules = decision.charges.rules;
  const auto place = rules.begin() + static_cast<ptrdiff_t>(index);
  field += field.empty() ? "\"" : ", \"";
  AppendEscaped(field, decision.rule(index).name);
  const auto before = std::count(rules.begin(), place, *place);
  if (before > 0 || std::count(place, rules.end(), *place) > 1) {
    absl::StrAppend(&field, "#", before + 1);
  }
  field += '"';
}

// Returns how well a limit stands for `unit` in an SDK's headers. Zero means not at all.
int Fitness(const Decision& decision, size_t index, std::string_view unit) {
  const Rule& rule = decision.rule(index);
  if (!IsShown(decision, index) || IsSlot(decision.charge(index).limit)) return 0;
  if (rule.meter.empty() != (unit == kRequests)) return 0;
  if (unit == kRequests) return rule.cost == 1 ? 2 : 1;
  if (unit == kTokens) return absl::StrContainsIgnoreCase(rule.meter, "token") ? 2 : 1;
  return absl::StartsWithIgnoreCase(rule.meter, unit.substr(0, unit.find('-'))) ? 1 : 0;
}

// Returns the charge that stands for `unit`: one that refuses, or else the fittest with the least
// remaining.
std::optional<size_t> Tightest(const Decision& decision, std::string_view unit) {
  const auto fitness = [&](size_t i) { return Fitness(decision, i, unit); };
  const auto rank = [&](size_t i) {
    const Outcome& outcome = decision.outcome(i);
    return std::tuple(outcome.fits ? Micros::zero() : outcome.blocked_until, fitness(i),
                      -outcome.remaining);
  };
  std::optional<size_t> tightest;
  for (size_t i = 0; i < decision.size(); ++i) {
    if (fitness(i) > 0 && (!tightest || rank(i) > rank(*tightest))) tightest = i;
  }
  return tightest;
}

// Appends a span as Go prints it, in milliseconds rounded up: "20ms", "1.5s", "6m0s", "1h0m0s".
void AppendGoDuration(std::string& text, Micros span) {
  const int64_t ms = std::chrono::ceil<milliseconds>(span).count();
  if (ms > 0 && ms < 1000) return absl::StrAppend(&text, ms, "ms");
  if (ms >= 3'600'000) absl::StrAppend(&text, ms / 3'600'000, "h");
  if (ms >= 60'000) absl::StrAppend(&text, ms / 60'000 % 60, "m");
  absl::StrAppend(&text, static_cast<double>(ms % 60'000) / 1000, "s");
}

}  // namespace

std::span<const HttpHeader> HeaderFormats::Write(std::span<const HttpHeader> first,
                                                 const Decision& decision,
                                                 const HeaderOptions& options) {
  used_ = 0;
  if (options.ietf) AddIetf(decision);
  if (options.openai) {
    for (const std::string_view unit : {kRequests, kTokens}) AddOpenAi(decision, unit);
  }
  if (options.anthropic) {
    for (const std::string_view unit : {kRequests, kTokens, kInputTokens, kOutputTokens}) {
      AddAnthropic(decision, unit);
    }
  }
  if (!decision.admitted() && (options.openai || options.anthropic)) {
    AddRetryAdvice(decision.verdict.retry_after);
  }

  headers_.assign(first.begin(), first.end());
  for (size_t i = 0; i < used_; ++i) headers_.push_back({texts_[i].name, texts_[i].value});
  if (!decision.admitted()) {
    for (const auto& [name, value] : options.on_refusal) headers_.push_back({name, value});
  }
  return headers_;
}

std::string& HeaderFormats::Add(std::string_view name, std::string_view middle,
                                std::string_view end) {
  if (used_ == texts_.size()) texts_.emplace_back();
  Text& text = texts_[used_++];
  text.name.assign(name).append(middle).append(end);
  text.value.clear();
  return text.value;
}

void HeaderFormats::AddIetf(const Decision& decision) {
  std::string& policies = Add("RateLimit-Policy");
  std::string& states = Add("RateLimit");
  for (size_t i = 0; i < decision.size(); ++i) {
    const bool is_reported = i == decision.verdict.reported;
    if (!is_reported && (!IsShown(decision, i) || policies.size() > kLongestIetfField)) continue;
    const Limit& limit = decision.charge(i).limit;
    const Outcome& outcome = decision.outcome(i);
    AppendItem(policies, decision, i);
    absl::StrAppend(&policies, ";q=", limit.count);
    AppendItem(states, decision, i);
    absl::StrAppend(&states, ";r=", Left(decision, i));
    if (IsSlot(limit)) {
      policies += ";qu=\"concurrent-requests\"";
      continue;
    }
    // The field has no way to say a fraction of a second.
    if (limit.period % seconds(1) == Micros::zero()) {
      absl::StrAppend(&policies, ";w=", CeilSeconds(limit.period));
    }
    // For a limit that refuses, Retry-After must not come before `t`.
    const bool is_blocked = !outcome.fits && outcome.blocked_until != kNever;
    absl::StrAppend(&states,
                    ";t=", CeilSeconds(is_blocked ? outcome.blocked_until : outcome.reset_after));
  }
}

void HeaderFormats::AddOpenAi(const Decision& decision, std::string_view unit) {
  const std::optional<size_t> index = Tightest(decision, unit);
  if (!index) return;
  absl::StrAppend(&Add("x-ratelimit-limit-", unit), decision.charge(*index).limit.count);
  absl::StrAppend(&Add("x-ratelimit-remaining-", unit), Left(decision, *index));
  AppendGoDuration(Add("x-ratelimit-reset-", unit), decision.outcome(*index).reset_after);
}

void HeaderFormats::AddAnthropic(const Decision& decision, std::string_view unit) {
  constexpr std::string_view kStart = "anthropic-ratelimit-";
  const std::optional<size_t> index = Tightest(decision, unit);
  if (!index) return;
  absl::StrAppend(&Add(kStart, unit, "-limit"), decision.charge(*index).limit.count);
  absl::StrAppend(&Add(kStart, unit, "-remaining"), Left(decision, *index));
  const absl::CivilSecond reset =
      absl::CivilSecond(1970, 1, 1) + CeilSeconds(ResetAt(decision, *index));
  absl::StrAppendFormat(&Add(kStart, unit, "-reset"), "%04d-%02d-%02dT%02d:%02d:%02dZ",
                        reset.year(), reset.month(), reset.day(), reset.hour(), reset.minute(),
                        reset.second());
}

void HeaderFormats::AddRetryAdvice(Micros wait) {
  if (wait != kNever) {
    absl::StrAppend(&Add("retry-after-ms"), std::chrono::ceil<milliseconds>(wait).count());
  }
  if (wait > kLongestSdkWait) Add("x-should-retry") = "false";
}

}  // namespace penstock
