#include "service/config/yaml/descriptor_loader.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "service/config/yaml/go_yaml.h"
#include "service/config/yaml/limit_reader.h"
#include "service/rules/limit_syntax.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

constexpr std::array<std::string_view, 7> kUnits = {"second", "minute", "hour", "day",
                                                    "week",   "month",  "year"};

// Each rule repeats the names above it, which a small file could multiply.
constexpr size_t kMostPathBytes = size_t{64} << 20;

// In lower case, or empty if it is missing or unknown.
std::string UnitOf(const FileReader& reader, const WrittenRateLimit& written) {
  if (written.unit == nullptr) return "";
  std::string unit = absl::AsciiStrToLower(reader.document().Text(*written.unit));
  return std::ranges::count(kUnits, unit) > 0 ? unit : "";
}

Micros ReadPeriod(FileReader& reader, const WrittenRateLimit& written, const YamlNode* window) {
  const std::string unit = UnitOf(reader, written);
  if (written.unit != nullptr && unit.empty()) reader.FailUnknown(*written.unit, "unit", kUnits);
  const Micros length = ParseDuration(unit).value_or(Micros());
  if (window == nullptr) {
    if (unit.empty()) reader.Fail(*written.node, "rate_limit needs unit, window or unlimited");
    return length;
  }
  const Micros period = reader.Take(*window, ParseDuration(reader.Text(*window, "window")));
  if (!unit.empty() && period != length) reader.Warn(*window, "window takes the place of unit");
  return period;
}

std::optional<Limit> ReadLimit(FileReader& reader, const WrittenRateLimit& written,
                               bool calendar_months) {
  const std::vector<YamlEntry> last = LastOfEach(written.additions);
  const Fields additions({last.begin(), last.end()});
  if (written.unlimited) {
    if (!UnitOf(reader, written).empty()) {
      reader.Fail(*written.unit, "unit does not go with unlimited");
    }
    for (const YamlEntry& entry : additions) {
      reader.Fail(*entry.key, absl::StrCat(entry.name, " does not go with unlimited"));
    }
    return std::nullopt;
  }
  if (!written.requests_per_unit) {
    reader.Warn(*written.node, "requests_per_unit is missing, so every call is refused");
  }
  const YamlNode* window = additions.Find("window");
  Limit limit = {.algorithm = ReadAlgorithm(reader, additions, Algorithm::kFixedWindow),
                 .count = written.requests_per_unit.value_or(0),
                 .period = ReadPeriod(reader, written, window)};
  if (calendar_months && limit.algorithm == Algorithm::kFixedWindow && window == nullptr &&
      UnitOf(reader, written) == "month") {
    limit.calendar = Calendar::kMonth;
  }
  ReadSettings(reader, additions, limit);
  CheckLimit(reader, *written.node, limit);
  return limit;
}

}  // namespace

DescriptorLoader::DescriptorLoader(std::string_view domain, bool calendar_months,
                                   bool digest_values)
    : calendar_months_(calendar_months), digest_values_(digest_values) {
  model_->domain_id = DigestBuilder().Add("descriptors").Add(domain).Finish().high;
  DescriptorRule& stand_in = model_->override_rule;
  stand_in.id = model_->domain_id;
  stand_in.name = "override";
  stand_in.count_refused = true;
  stand_in.CompleteRefusal();
}

void DescriptorLoader::Add(FileReader& reader, const WrittenFile& file) {
  count_refused_ = file.count_refused;
  model_->override_rule.count_refused &= file.count_refused;
  model_->sends_headers |= file.headers;
  for (const YamlNode& descriptor : file.descriptors) AddDescriptor(reader, descriptor, 0);
}

// Descriptors nest no deeper than kMaxYamlDepth.
void DescriptorLoader::AddDescriptor(FileReader& reader, const YamlNode& yaml, uint32_t parent) {
  if (!reader.ok()) return;
  const WrittenDescriptor written = DecodeDescriptor(reader, yaml);
  const uint32_t place = AddNode(reader, yaml, written, parent);
  auto metadata = ReadStruct(reader, written.metadata);
  path_.push_back(&written);
  if (written.rate_limit) {
    DescriptorRule& rule = model_->rules.emplace_back(MakeRule(reader, *written.rate_limit));
    rule.shadow = written.shadow_mode;
    rule.quota = written.quota_mode;
    rule.metadata = std::move(metadata);
    model_->nodes[place].rule = &rule;
  }
  for (const YamlNode& child : written.descriptors) AddDescriptor(reader, child, place);
  path_.pop_back();
}

uint32_t DescriptorLoader::AddNode(FileReader& reader, const YamlNode& yaml,
                                   const WrittenDescriptor& written, uint32_t parent) {
  const bool key_is_pattern = absl::StrContains(written.key, '*');
  const bool value_is_pattern = absl::StrContains(written.value, '*');
  if (written.key.empty()) reader.Fail(yaml, "this descriptor has no key");
  if (written.share_threshold && !key_is_pattern && !value_is_pattern) {
    reader.Fail(yaml, "share_threshold needs a value with a *");
  }
  const auto place = static_cast<uint32_t>(model_->nodes.size());
  model_->nodes.push_back({.key = std::string(written.key),
                           .value = std::string(written.value),
                           .share_threshold = written.share_threshold});

  DescriptorBranch& branch = model_->nodes[parent].children[written.key];
  const std::optional<Digest> digest = WrittenDigest(written.value);
  uint32_t& child = digest                  ? branch.by_digest[*digest]
                    : written.value.empty() ? branch.any_value
                                            : branch.by_value[written.value];
  if (child != 0) {
    // The value is left out, since it may be an API key.
    reader.Fail(yaml, absl::StrCat("duplicate descriptor: an earlier one has key ",
                                   Quoted(written.key), " and the same value"));
  }
  child = place;
  if (key_is_pattern) {
    model_->nodes[parent].key_patterns.push_back(place);
  } else if (value_is_pattern) {
    branch.wildcards.Add(written.value, place);
  }
  return place;
}

DescriptorRule DescriptorLoader::MakeRule(FileReader& reader, const WrittenRateLimit& written) {
  DescriptorRule rule;
  rule.count_refused = count_refused_;
  rule.limit = ReadLimit(reader, written, calendar_months_);
  if (rule.limit) rule.limit->runs_into_debt = count_refused_;
  rule.given_name = written.name;
  for (const std::string_view name : written.replaces) {
    if (name.empty()) reader.Fail(*written.node, "an item of replaces has no name");
    if (name == written.name) reader.Fail(*written.node, "replaces names its own rule");
    rule.replaces.emplace_back(name);
  }

  DigestBuilder id;
  id.Add(model_->domain_id);
  for (const WrittenDescriptor* level : path_) {
    id.Add(level->key).Add(level->value);
    rule.path.push_back(absl::StrCat(level->key, level->value.empty() ? "" : "_", level->value));
    rule.metric_by_value.push_back(!level->share_threshold &&
                                   (level->value_to_metric || path_.back()->detailed_metric));
    path_bytes_ += sizeof(std::string) + rule.path.back().size();
  }
  if (path_bytes_ > kMostPathBytes) {
    reader.Fail(*written.node,
                absl::StrCat("the paths of the rules come to over ", kMostPathBytes >> 20, " MiB"));
  }
  rule.id = id.Finish().high;
  rule.name = written.name.empty() ? absl::StrJoin(rule.path, ".") : rule.given_name;
  // A path is not for the client's eyes.
  if (written.name.empty()) rule.message = "Rate limit exceeded";
  rule.CompleteRefusal();
  return rule;
}

std::optional<Digest> DescriptorLoader::WrittenDigest(std::string_view value) const {
  if (!digest_values_ || !value.starts_with(kDigestPrefix)) return std::nullopt;
  return Digest::FromHex(value.substr(kDigestPrefix.size()));
}

std::unique_ptr<const DescriptorTree> DescriptorLoader::Finish() && {
  for (DescriptorNode& node : model_->nodes) {
    for (auto& [key, branch] : node.children) branch.wildcards.BuildIndex();
  }
  return std::make_unique<DescriptorTree>(std::move(model_));
}

}  // namespace penstock
