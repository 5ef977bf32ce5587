#include "service/config/yaml/condition_reader.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "service/rules/api_key.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

// In the order of Subject. Any other name is a custom attribute.
constexpr std::array<std::string_view, kSubjects> kSubjectNames = {
    "listed", "plan", "key", "workspace", "method", "", "endpoint", "ip", "query"};

// In the order of Dimension::Kind.
constexpr std::array<std::string_view, 6> kDimensionNames = {"key",      "workspace", "ip",
                                                             "endpoint", "method",    "plan"};

// Marks a custom attribute whose name would be taken for something else.
constexpr std::string_view kCustomPrefix = "attributes.";

// The built-in name that `name` was probably meant to be.
std::optional<std::string_view> ProbablyMeant(std::string_view name,
                                              std::span<const std::string_view> built_in) {
  // Envoy's names for these, which never arrive as custom attributes.
  if (name == "path") return "endpoint";
  if (name == "remote_address") return "ip";
  for (const std::string_view candidate : built_in) {
    if (candidate.empty()) continue;
    // One letter in four may be wrong, so that `id` is not taken for `ip`.
    if (EditDistance(name, candidate) <= candidate.size() / 4 ||
        absl::EqualsIgnoreCase(name, absl::StrCat(candidate, "s")) ||
        std::ranges::is_permutation(name, candidate)) {
      return candidate;
    }
  }
  return std::nullopt;
}

// A misspelt `endpoint` would otherwise be an attribute that no call ever has.
std::string_view ReadCustomName(FileReader& reader, const YamlNode& node,
                                std::span<const std::string_view> built_in) {
  std::string_view name = reader.Text(node, "an attribute's name");
  if (absl::ConsumePrefix(&name, kCustomPrefix)) return name;
  if (const auto meant = ProbablyMeant(name, built_in)) {
    reader.Fail(node, absl::StrCat("unknown name ", Quoted(name), "; did you mean ", Quoted(*meant),
                                   "? For a custom attribute write ", kCustomPrefix, name));
  } else if (name.find_first_of(", ") != std::string_view::npos) {
    reader.Fail(node, absl::StrCat(Quoted(name), " is not one name; write a list as [key, ip]"));
  }
  return name;
}

class ConditionReader {
 public:
  ConditionReader(FileReader& reader, PolicyModel& model)
      : reader_(reader), model_(model), vocabulary_(model.vocabulary) {}

  std::vector<Condition> Read(const YamlNode& node) {
    const Fields fields = reader_.Mapping(node, "a condition");
    if (fields.size() == 0) reader_.Fail(node, "there is no condition here; add one or remove it");
    std::vector<Condition> conditions;
    for (const YamlEntry& entry : fields) {
      if (!reader_.ok()) break;
      const auto* known = std::ranges::find(kSubjectNames, entry.name);
      const auto subject = static_cast<Subject>(known - kSubjectNames.begin());
      if (known == kSubjectNames.end()) {
        const std::string_view name = ReadCustomName(reader_, *entry.key, kSubjectNames);
        conditions.push_back(
            ReadValues(Subject::kAttribute, name, *entry.value, vocabulary_.attributes[name]));
      } else if (subject == Subject::kQuery) {
        ReadQuery(*entry.value, conditions);
      } else if (subject == Subject::kListed) {
        conditions.push_back(Listed(reader_.Flag(fields, "listed")));
      } else {
        conditions.push_back(ReadList(subject, entry.name, *entry.value, [&](const YamlNode& item) {
          return ReadTerm(subject, item, reader_.Text(item, entry.name));
        }));
      }
    }
    std::ranges::stable_sort(conditions, {}, &Condition::subject);
    return conditions;
  }

 private:
  Term Word(Subject subject, std::string_view word) {
    return vocabulary_.Define(vocabulary_.words[static_cast<size_t>(subject)][word], {});
  }

  Condition Listed(bool listed) {
    return {.subject = Subject::kListed,
            .terms = {Word(Subject::kListed, listed ? "true" : "false")},
            .text = listed ? "the key is listed" : "the key is not listed"};
  }

  void ReadQuery(const YamlNode& node, std::vector<Condition>& conditions) {
    const Fields parameters = reader_.Mapping(node, "query");
    if (parameters.size() == 0) reader_.Fail(node, "query names no parameter");
    for (const YamlEntry& parameter : parameters) {
      conditions.push_back(ReadValues(Subject::kQuery, absl::StrCat("query ", parameter.name),
                                      *parameter.value, vocabulary_.parameters[parameter.name]));
    }
  }

  Condition ReadValues(Subject subject, std::string_view name, const YamlNode& node,
                       Values& values) {
    const Term present = vocabulary_.Define(values.present, {});
    vocabulary_.Define(values.other, {.name = present});
    Condition condition = ReadList(subject, name, node, [&](const YamlNode& item) {
      // A parameter can be empty, but an empty attribute is a missing one.
      const bool may_be_empty = subject == Subject::kQuery && item.is_scalar();
      const std::string_view value =
          may_be_empty ? reader_.document().Text(item) : reader_.Text(item, name);
      return value == "*" ? present : vocabulary_.Define(values.terms[value], {.name = present});
    });
    condition.name = present;
    return condition;
  }

  Condition ReadList(Subject subject, std::string_view name, const YamlNode& node,
                     absl::FunctionRef<Term(const YamlNode&)> read_term) {
    constexpr size_t kMostShown = 5;
    const std::span<const YamlNode> items = reader_.Items(node);
    if (items.empty()) reader_.Fail(node, absl::StrCat(name, " has no value"));
    Condition condition = {.subject = subject};
    std::vector<std::string> shown;
    for (const YamlNode& item : items) {
      condition.terms.push_back(read_term(item));
      if (shown.size() < kMostShown) shown.emplace_back(reader_.document().Text(item));
    }
    std::ranges::sort(condition.terms);
    condition.terms.erase(std::ranges::unique(condition.terms).begin(), condition.terms.end());
    if (items.size() > kMostShown)
      shown.push_back(absl::StrCat(items.size() - kMostShown, " more"));
    if (subject == Subject::kKey) shown = {absl::StrCat("among ", items.size(), " named")};
    condition.text = absl::StrCat(name, subject == Subject::kIp ? " is in " : " is ",
                                  absl::StrJoin(shown, " or "));
    return condition;
  }

  Term ReadTerm(Subject subject, const YamlNode& node, std::string_view text) {
    switch (subject) {
      case Subject::kKey:
        return vocabulary_.Define(vocabulary_.keys[ReadKey(reader_, node, model_)], {});
      case Subject::kPlan:
        return Word(subject, model_.plans[ReadPlanName(reader_, node, model_)].name);
      case Subject::kMethod:
        return Word(subject, reader_.Take(node, ParseMethod(text)));
      case Subject::kEndpoint:
        return ReadEndpoint(node, text);
      case Subject::kIp:
        return ReadNetwork(node, text);
      default:
        return Word(subject, text);
    }
  }

  Term ReadEndpoint(const YamlNode& node, std::string_view text) {
    const auto exact =
        reader_.Take(node, EndpointTemplate::Parse(text, vocabulary_.ignore_path_case));
    Term& term = vocabulary_.words[static_cast<size_t>(Subject::kEndpoint)][exact.Canonical()];
    if (term != 0) return term;
    const auto lower_case = reader_.Take(node, EndpointTemplate::Parse(text, true));
    vocabulary_.Define(term, {.endpoint = Digest::Of(lower_case.Canonical()),
                              .released_endpoint = Digest::Of(exact.ReleasedCanonical())});
    vocabulary_.endpoints.Add(lower_case, term);
    vocabulary_.exact_endpoints.Add(exact, term);
    return term;
  }

  Term ReadNetwork(const YamlNode& node, std::string_view text) {
    const std::optional<Network> network = Network::Parse(text);
    if (network) return vocabulary_.Define(vocabulary_.network_terms[*network], {});
    reader_.Fail(node, Quoted(text) + " is not an address or a network such as 10.0.0.0/8");
    return 0;
  }

  FileReader& reader_;
  PolicyModel& model_;
  Vocabulary& vocabulary_;
};

}  // namespace

std::vector<Condition> ReadConditions(FileReader& reader, const YamlNode& node,
                                      PolicyModel& model) {
  return ConditionReader(reader, model).Read(node);
}

std::vector<Dimension> ReadDimensions(FileReader& reader, const YamlNode& node) {
  if (reader.document().IsNull(node)) reader.Fail(node, "per is empty; write [] for one bucket");
  std::vector<Dimension> per;
  for (const YamlNode& item : reader.Items(node)) {
    std::string_view name = reader.Text(item, "an item of per");
    const auto* known = std::ranges::find(kDimensionNames, name);
    if (known == kDimensionNames.end()) name = ReadCustomName(reader, item, kDimensionNames);
    per.push_back({.kind = static_cast<Dimension::Kind>(known - kDimensionNames.begin()),
                   .name = std::string(name)});
  }
  std::ranges::sort(per);
  if (const auto twice = std::ranges::adjacent_find(per); twice != per.end()) {
    reader.Fail(node, absl::StrCat("per has ", Quoted(twice->name), " twice"));
  }
  return per;
}

Digest ReadKey(FileReader& reader, const YamlNode& node, PolicyModel& model) {
  const std::string_view text = reader.Text(node, "a key");
  // Pasted along with a key, these would quietly leave the real one unlisted.
  if (absl::StrContains(text, "\u00a0") || absl::StrContains(text, "\u200b")) {
    reader.Fail(node, "this key has a no-break or zero-width space in it");
  }
  model.has_key_digests |= IsKeyDigest(text);
  return reader.Take(node, ParseKey(text));
}

uint16_t ReadPlanName(FileReader& reader, const YamlNode& node, const PolicyModel& model,
                      FileReader::Names names) {
  const auto place = model.plan_places.find(reader.Text(node, "plan"));
  if (place != model.plan_places.end()) return place->second;
  if (reader.ok()) reader.FailUnknown(node, "plan", model.PlanNames(), names);
  return 0;
}

}  // namespace penstock
