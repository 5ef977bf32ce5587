#include "service/config/yaml/policy_loader.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "service/config/yaml/condition_reader.h"
#include "service/config/yaml/limit_reader.h"
#include "service/config/yaml/plan_reader.h"
#include "service/rules/limit_syntax.h"
#include "service/rules/match/policy_model.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

constexpr std::array<std::string_view, 9> kTopKeys = {
    "domain",     "plans",       "default_plan",     "keys",          "rules",
    "key_header", "ipv6_prefix", "ignore_path_case", "nat64_prefixes"};

constexpr std::array<std::string_view, 19> kRuleKeys = {
    "name",         "per",   "when",  "unless",     "limit",      "algorithm", "burst",
    "burst_window", "slots", "queue", "concurrent", "lease",      "meter",     "count_refused",
    "shadow",       "scope", "error", "message",    "ipv6_prefix"};

constexpr std::array<std::string_view, 2> kScopes = {"shared", "local"};

constexpr std::string_view kBanName = "banned";
constexpr std::string_view kAmbiguityName = "ambiguous_request";
constexpr Micros kDefaultLease = std::chrono::minutes(1);

Rule::Owner OwnerOf(std::span<const Dimension> per) {
  using enum Dimension::Kind;
  const auto has = [per](Dimension::Kind kind) {
    return std::ranges::count(per, kind, &Dimension::kind) > 0;
  };
  if (has(kIp) || has(kAttribute)) return Rule::Owner::kValue;
  if (has(kKey)) return Rule::Owner::kKey;
  return has(kWorkspace) ? Rule::Owner::kWorkspace : Rule::Owner::kEveryone;
}

bool IsPerCaller(const PolicyRule& rule) {
  using enum Dimension::Kind;
  const bool lists_endpoints =
      std::ranges::count(rule.when, Subject::kEndpoint, &Condition::subject) > 0;
  return (rule.owner == Rule::Owner::kKey || rule.owner == Rule::Owner::kWorkspace) &&
         std::ranges::none_of(rule.per, [&](const Dimension& each) {
           return each.kind == kMethod || (each.kind == kEndpoint && !lists_endpoints);
         });
}

// Into the rule's own storage, which keeps a short list beside its other fields.
template <typename Item, typename List>
void MoveInto(std::vector<Item> items, List& list) {
  list.assign(std::make_move_iterator(items.begin()), std::make_move_iterator(items.end()));
}

class PolicyLoader {
 public:
  explicit PolicyLoader(FileReader& reader) : reader_(reader) {}

  std::unique_ptr<const Policy> Load(std::string& domain) {
    const YamlNode& root = reader_.document().root();
    const Fields top = reader_.Mapping(root, "a policy");
    reader_.RefuseUnknown(top, kTopKeys, FileReader::Names::kMayBeSecret);
    domain_ = domain = ReadName(root, top, "domain");
    ReadOptions(top);
    ReadPlansAndKeys(reader_, top, *model_);

    const YamlNode* rules = top.Find("rules");
    if (rules == nullptr || reader_.document().IsNull(*rules)) {
      reader_.Fail(rules == nullptr ? root : *rules,
                   "there are no rules; for none write rules: []");
      return nullptr;
    }
    for (const YamlNode& rule : reader_.Items(*rules)) {
      if (reader_.ok()) ReadRule(rule);
    }
    if (!reader_.ok()) return nullptr;
    WarnOfIdlePlans(top);
    Finish();
    return std::make_unique<Policy>(std::move(model_));
  }

 private:
  // Names go into headers, metrics and logs.
  std::string_view ReadName(const YamlNode& parent, const Fields& fields, std::string_view key) {
    const YamlNode* node = fields.Find(key);
    if (node == nullptr) {
      reader_.Fail(parent, absl::StrCat(key, " is missing"));
      return {};
    }
    const std::string_view name = reader_.Text(*node, key);
    if (name.size() > ListedKey::kLongestName ||
        std::ranges::any_of(name, [](char c) { return absl::ascii_iscntrl(c); })) {
      reader_.Fail(*node, absl::StrCat(key, " must be one line of at most ",
                                       ListedKey::kLongestName, " bytes"));
    }
    return name;
  }

  void ReadOptions(const Fields& top) {
    model_->vocabulary.ignore_path_case = reader_.Flag(top, "ignore_path_case");
    model_->ipv6_prefix = ReadIpv6Prefix(top);
    if (const YamlNode* prefixes = top.Find("nat64_prefixes")) {
      for (const YamlNode& item : reader_.Items(*prefixes)) {
        model_->vocabulary.nat64_prefixes.push_back(
            reader_.Take(item, ParseNat64Prefix(reader_.Text(item, "an item of nat64_prefixes"))));
      }
    }
    if (const YamlNode* header = top.Find("key_header")) {
      model_->key_header = absl::AsciiStrToLower(reader_.Text(*header, "key_header"));
      const auto fits = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
      if (!std::ranges::all_of(model_->key_header, fits)) {
        reader_.Fail(*header, "key_header must be the name of a header, such as X-Api-Key");
      }
    }
  }

  int ReadIpv6Prefix(const Fields& fields) {
    const YamlNode* node = fields.Find("ipv6_prefix");
    if (node == nullptr) return model_->ipv6_prefix;
    const auto length = ParseCount(absl::StripPrefix(reader_.Text(*node, "ipv6_prefix"), "/"));
    if (length.ok() && *length >= 1 && *length <= Address::kBits) return static_cast<int>(*length);
    reader_.Fail(*node, "ipv6_prefix must be from 1 to 128");
    return 0;
  }

  void ReadRule(const YamlNode& node) {
    const Fields fields = reader_.Mapping(node, "a rule");
    reader_.RefuseUnknown(fields, kRuleKeys);
    PolicyRule rule;
    ReadIdentity(node, fields, rule);
    if (const YamlNode* per = fields.Find("per")) {
      MoveInto(ReadDimensions(reader_, *per), rule.per);
    } else {
      reader_.Fail(node, "per is missing; write per: [key], or per: [] for one bucket for all");
    }
    if (const YamlNode* when = fields.Find("when")) {
      MoveInto(ReadConditions(reader_, *when, *model_), rule.when);
    }
    if (const YamlNode* unless = fields.Find("unless")) {
      rule.unless = ReadConditions(reader_, *unless, *model_);
    }
    rule.ipv6_prefix = ReadIpv6Prefix(fields);
    ReadBehaviour(fields, rule);
    if (const YamlNode* concurrent = fields.Find("concurrent")) {
      ReadConcurrency(*concurrent, fields, rule);
    } else if (const YamlNode* limit = fields.Find("limit")) {
      ReadRate(*limit, fields, rule);
    } else {
      reader_.Fail(node, absl::StrCat("rule ", Quoted(rule.name), " needs limit or concurrent"));
    }
    rule.owner = OwnerOf(rule.per);
    rule.per_caller = IsPerCaller(rule);
    rule.whole_key = rule.owner == Rule::Owner::kKey && rule.per.size() == 1 && rule.when.empty() &&
                     rule.unless.empty() && rule.meter.empty() &&
                     fields.Find("concurrent") == nullptr;
    model_->rules.push_back(std::move(rule));
  }

  void ReadIdentity(const YamlNode& node, const Fields& fields, PolicyRule& rule) {
    rule.name = ReadName(node, fields, "name");
    rule.id = RuleId(rule.name);
    if (rule.name == kBanName || rule.name == kAmbiguityName) {
      reader_.Fail(node,
                   absl::StrCat("the name ", Quoted(rule.name), " is kept for a built-in rule"));
    }
    const auto [earlier, added] = rule_lines_.emplace(rule.name, node.line);
    if (!added) {
      reader_.Fail(node, absl::StrCat("duplicate rule name ", Quoted(rule.name), ", first on line ",
                                      earlier->second));
    }
    if (const YamlNode* error = fields.Find("error")) rule.error = reader_.Text(*error, "error");
    if (const YamlNode* message = fields.Find("message")) {
      rule.message = absl::StripAsciiWhitespace(reader_.Text(*message, "message"));
    }
    rule.CompleteRefusal();
  }

  void ReadBehaviour(const Fields& fields, PolicyRule& rule) {
    rule.count_refused = reader_.Flag(fields, "count_refused");
    rule.shadow = reader_.Flag(fields, "shadow");
    if (const YamlNode* scope = fields.Find("scope")) {
      const std::string name = absl::AsciiStrToLower(reader_.Text(*scope, "scope"));
      if (std::ranges::count(kScopes, name) == 0) reader_.FailUnknown(*scope, "scope", kScopes);
      rule.local = name == "local";
    }
    if (const YamlNode* meter = fields.Find("meter")) {
      rule.meter = ReadName(*meter, fields, "meter");
      if (const std::optional<bool> flag = ParseFlag(rule.meter))
        rule.meter = *flag ? rule.name : "";
      if (!rule.meter.empty()) model_->meters.insert(rule.meter);
    }
  }

  void ReadConcurrency(const YamlNode& node, const Fields& fields, PolicyRule& rule) {
    if (fields.Find("limit") != nullptr || !rule.meter.empty()) {
      reader_.Fail(node, "concurrent does not go with limit or meter; write two rules");
    }
    RefuseSettings(reader_, fields, "concurrent");
    Limit limit = {.algorithm = Algorithm::kConcurrency,
                   .count = reader_.Take(node, ParseCount(reader_.Text(node, "concurrent"))),
                   .period = kDefaultLease};
    CheckLimit(reader_, node, limit);
    if (const YamlNode* lease = fields.Find("lease")) {
      limit.period = reader_.Take(*lease, ParseDuration(reader_.Text(*lease, "lease")));
      CheckLimit(reader_, *lease, limit);
    }
    rule.limits = {limit};
    const auto place = static_cast<uint32_t>(model_->rules.size());
    model_->lease_rules.push_back(place);
    model_->lease_rules_by_id[rule.id] = place;
  }

  void ReadRate(const YamlNode& node, const Fields& fields, PolicyRule& rule) {
    if (const YamlNode* lease = fields.Find("lease")) {
      reader_.Fail(*lease, "lease goes only with concurrent");
    }
    rule.follows_plan = absl::EqualsIgnoreCase(reader_.document().Text(node), "plan");
    if (rule.follows_plan) {
      RefuseSettings(reader_, fields, "limit: plan; set it in the plans");
      if (model_->default_plan == 0) {
        reader_.Fail(node, "limit: plan needs a default_plan, for keys that are not listed");
      }
      return;
    }
    MoveInto(ReadLimits(reader_, node, fields), rule.limits);
    if (rule.limits.empty()) {
      reader_.Warn(node, absl::StrCat("rule ", Quoted(rule.name),
                                      " is unlimited, but every other rule still applies; "
                                      "to exempt calls from a rule, give that rule an unless"));
    }
    for (Limit& limit : rule.limits) limit.runs_into_debt = !rule.meter.empty();
  }

  void WarnOfIdlePlans(const Fields& top) {
    if (std::ranges::any_of(model_->rules, &PolicyRule::follows_plan)) return;
    const bool plans_limit =
        std::ranges::any_of(model_->plans, [](const Plan& plan) { return !plan.limits.empty(); });
    if (plans_limit || !model_->own_limits.empty()) {
      reader_.Warn(*top.Find(plans_limit ? "plans" : "keys"),
                   "these limits have no effect, because no rule has limit: plan");
    }
  }

  void Finish() {
    Vocabulary& vocabulary = model_->vocabulary;
    vocabulary.endpoints.BuildIndex();
    vocabulary.exact_endpoints.BuildIndex();
    vocabulary.networks = NetworkIndex(vocabulary.network_terms);
    std::vector<RuleIndex::Conditions> conditions;
    conditions.reserve(model_->rules.size());
    for (const PolicyRule& rule : model_->rules) conditions.emplace_back(rule.when);
    model_->index = RuleIndex(conditions);

    model_->ban = BuiltInRule(kBanName, "key_banned", "This key is banned");
    model_->ambiguity =
        BuiltInRule(kAmbiguityName, kAmbiguityName, "The headers that give the key disagree");
  }

  Rule BuiltInRule(std::string_view name, std::string_view error, std::string_view message) const {
    Rule rule = {{.error = std::string(error), .message = std::string(message), .local = true}};
    rule.id = RuleId(name);
    rule.name = name;
    rule.CompleteRefusal();
    return rule;
  }

  uint64_t RuleId(std::string_view name) const {
    return DigestBuilder().Add("policy").Add(domain_).Add(name).Finish().high;
  }

  FileReader& reader_;
  std::unique_ptr<PolicyModel> model_ = std::make_unique<PolicyModel>();
  std::string domain_;
  absl::flat_hash_map<std::string, uint32_t> rule_lines_;
};

}  // namespace

bool IsPolicy(const YamlDocument& document) {
  if (!document.root().is_mapping()) return false;
  const std::span<const YamlNode> children = document.Children(document.root());
  for (size_t i = 0; i < children.size(); i += 2) {
    const std::string_view name = document.Text(children[i]);
    if (name == "rules" || name == "plans" || name == "keys" || name == "default_plan") return true;
  }
  return false;
}

std::unique_ptr<const Policy> LoadPolicy(FileReader& reader, std::string& domain) {
  if (const uint32_t line = reader.document().next_document_line()) {
    reader.Fail({.line = line}, "a second YAML document starts here; one file holds one domain");
  }
  return PolicyLoader(reader).Load(domain);
}

}  // namespace penstock
