#include "service/config/yaml/limit_reader.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "service/rules/limit_syntax.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

constexpr std::array<std::string_view, 6> kLimitKeys = {"limit",        "algorithm", "burst",
                                                        "burst_window", "slots",     "queue"};
constexpr std::array<std::string_view, 2> kLimitWords = {"unlimited", "plan"};

void AppendRate(FileReader& reader, const YamlNode& node, const Fields& settings,
                std::vector<Limit>& limits) {
  const std::string_view text = reader.Text(node, "limit");
  if (absl::EqualsIgnoreCase(text, "unlimited")) {
    RefuseSettings(reader, settings, "an unlimited limit");
    return;
  }
  if (absl::EqualsIgnoreCase(text, "plan")) {
    reader.Fail(node, "'plan' can only be the whole limit of a rule");
  } else if (NearestSpelling(text, kLimitWords)) {
    reader.FailUnknown(node, "limit", kLimitWords);
  }
  std::optional<Algorithm> algorithm;
  if (settings.Find("algorithm") != nullptr || settings.Find("burst") != nullptr ||
      settings.Find("burst_window") != nullptr) {
    algorithm = ReadAlgorithm(reader, settings, Algorithm::kTokenBucket);
  }
  Limit limit = reader.Take(node, ParseLimit(text, algorithm));
  ReadSettings(reader, settings, limit);
  CheckLimit(reader, node, limit);
  limits.push_back(limit);
}

// Lists nest no deeper than kMaxYamlDepth.
void AppendLimits(FileReader& reader, const YamlNode& node, const Fields& settings,
                  std::vector<Limit>& limits) {
  if (node.is_scalar()) {
    AppendRate(reader, node, settings, limits);
  } else if (node.is_list()) {
    if (node.size == 0) reader.Fail(node, "the list of limits is empty; for none write unlimited");
    for (const YamlNode& item : reader.Items(node)) AppendLimits(reader, item, settings, limits);
  } else {
    RefuseSettings(reader, settings, "limits that have settings of their own");
    const Fields fields = reader.Mapping(node, "a limit");
    if (const YamlNode* concurrent = fields.Find("concurrent")) {
      reader.Fail(*concurrent, "concurrent belongs in a rule, which can have when: {plan: NAME}");
    }
    reader.RefuseUnknown(fields, kLimitKeys, FileReader::Names::kMayBeSecret);
    if (const YamlNode* limit = fields.Find("limit")) {
      AppendLimits(reader, *limit, fields, limits);
    } else {
      reader.Fail(node, "limit is missing");
    }
  }
}

}  // namespace

Algorithm ReadAlgorithm(FileReader& reader, const Fields& fields, Algorithm otherwise) {
  const YamlNode* node = fields.Find("algorithm");
  if (node == nullptr) return otherwise;
  return reader.Take(*node, ParseAlgorithm(reader.Text(*node, "algorithm")));
}

void ReadSettings(FileReader& reader, const Fields& fields, Limit& limit) {
  const auto find = [&](std::string_view name, Algorithm owner) {
    const YamlNode* node = fields.Find(name);
    if (node != nullptr && limit.algorithm != owner) {
      reader.Fail(*node, absl::StrCat(name, " belongs to algorithm ", AlgorithmName(owner),
                                      ", not ", AlgorithmName(limit.algorithm)));
    }
    return node;
  };
  if (const YamlNode* node = find("burst", Algorithm::kTokenBucket)) {
    limit.burst = reader.Take(*node, ParseCount(reader.Text(*node, "burst")));
    if (limit.burst == 0 && limit.count != 0) {
      reader.Fail(*node, "burst is the most calls that pass at once, so it must be at least 1");
    }
  }
  if (const YamlNode* node = find("burst_window", Algorithm::kTokenBucket)) {
    limit.burst_window = reader.Take(*node, ParseDuration(reader.Text(*node, "burst_window")));
  }
  if (const YamlNode* node = find("slots", Algorithm::kSlidingCounter)) {
    const int64_t slots = reader.Take(*node, ParseCount(reader.Text(*node, "slots")));
    limit.slots = static_cast<int32_t>(std::min<int64_t>(slots, kMaxSlots + 1));
  }
  if (const YamlNode* node = find("queue", Algorithm::kLeakyBucket)) {
    limit.queue = reader.Take(*node, ParseCount(reader.Text(*node, "queue")));
  }
}

void RefuseSettings(FileReader& reader, const Fields& fields, std::string_view context) {
  for (const std::string_view name : kLimitSettings) {
    if (const YamlNode* node = fields.Find(name)) {
      reader.Fail(*node, absl::StrCat(name, " does not go with ", context));
    }
  }
}

void CheckLimit(FileReader& reader, const YamlNode& node, const Limit& limit) {
  if (!reader.ok()) return;
  if (const absl::Status status = Validate(limit); !status.ok()) {
    reader.Fail(node, status.message());
  }
}

std::vector<Limit> ReadLimits(FileReader& reader, const YamlNode& node, const Fields& settings) {
  std::vector<Limit> limits;
  AppendLimits(reader, node, settings, limits);
  if (limits.size() > kMaxStackedLimits) {
    reader.Fail(node, absl::StrCat("more than ", kMaxStackedLimits, " limits in one list"));
  }
  return limits;
}

absl::StatusOr<std::vector<Limit>> ParseLimits(std::string_view yaml) {
  constexpr std::string_view kName = "limit";
  const absl::StatusOr<YamlDocument> document = YamlDocument::Parse(kName, yaml);
  absl::Status status = document.status();
  if (status.ok()) {
    std::vector<std::string> warnings;
    FileReader reader(kName, *document, warnings);
    std::vector<Limit> limits = ReadLimits(reader, document->root(), {});
    if (reader.ok()) return limits;
    status = reader.status();
  }
  // One line needs no number.
  return absl::InvalidArgumentError(
      absl::StripPrefix(status.message(), absl::StrCat(kName, ":1: ")));
}

}  // namespace penstock
