#include "service/rules/compile/limit_compiler.h"

#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "service/rules/limit_syntax.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

Limit CompileLimit(const LimitSpec& spec, Diagnostics& diagnostics) {
  constexpr std::array<std::string_view, 2> kWords = {"unlimited", "plan"};
  const auto& [rate, settings] = spec;
  if (absl::EqualsIgnoreCase(rate.text, "plan") || absl::StartsWithIgnoreCase(rate.text, "plan.")) {
    diagnostics.Fail(rate.line, "'plan' can only be the whole limit of a rule");
  } else if (NearestSpelling(rate.text, kWords)) {
    diagnostics.FailUnknown(rate, "limit", kWords);
  }
  std::optional<Algorithm> algorithm;
  if (!settings.algorithm.empty()) {
    algorithm = diagnostics.Parse(settings.algorithm, ParseAlgorithm);
  } else if (!settings.burst.empty() || !settings.burst_window.empty()) {
    algorithm = Algorithm::kTokenBucket;
  }
  Limit limit = diagnostics.Parse(rate, ParseLimit, algorithm);
  CompleteLimit(settings, rate.line, limit, diagnostics);
  return limit;
}

}  // namespace

std::vector<Limit> CompileLimits(const LimitListSpec& spec, Diagnostics& diagnostics) {
  constexpr size_t kMostLimits = 8;
  std::vector<Limit> limits;
  for (const LimitSpec& item : spec.items) limits.push_back(CompileLimit(item, diagnostics));
  if (limits.size() > kMostLimits) {
    diagnostics.Fail(spec.line, absl::StrCat("more than ", kMostLimits, " limits in one list"));
  }
  return limits;
}

void CompleteLimit(const LimitSettings& settings, uint32_t line, Limit& limit,
                   Diagnostics& diagnostics) {
  const auto is_given = [&](const Text& setting, std::string_view name, Algorithm owner) {
    if (!setting.empty() && limit.algorithm != owner) {
      diagnostics.Fail(setting.line,
                       absl::StrCat(name, " belongs to algorithm ", AlgorithmName(owner), ", not ",
                                    AlgorithmName(limit.algorithm)));
    }
    return !setting.empty();
  };
  if (is_given(settings.burst, "burst", Algorithm::kTokenBucket)) {
    limit.burst = diagnostics.Parse(settings.burst, ParseCount);
    if (limit.burst == 0 && limit.count != 0) {
      diagnostics.Fail(settings.burst.line,
                       "burst is the most calls that pass at once, so it must be at least 1");
    }
  }
  if (is_given(settings.burst_window, "burst_window", Algorithm::kTokenBucket)) {
    limit.burst_window = diagnostics.Parse(settings.burst_window, ParseDuration);
  }
  if (is_given(settings.slots, "slots", Algorithm::kSlidingCounter)) {
    const int64_t slots = diagnostics.Parse(settings.slots, ParseCount);
    limit.slots = static_cast<int32_t>(std::min<int64_t>(slots, kMaxSlots + 1));
  }
  if (is_given(settings.queue, "queue", Algorithm::kLeakyBucket)) {
    limit.queue = diagnostics.Parse(settings.queue, ParseCount);
  }
  if (!diagnostics.ok()) return;
  if (const absl::Status status = Validate(limit); !status.ok())
    diagnostics.Fail(line, status.message());
}

void RefuseSettings(const LimitSettings& settings, std::string_view context,
                    Diagnostics& diagnostics) {
  for (const auto& [name, field] : kLimitSettings) {
    const Text& setting = settings.*field;
    if (!setting.empty())
      diagnostics.Fail(setting.line, absl::StrCat(name, " does not go with ", context));
  }
}

}  // namespace penstock
