#include "service/rules/match/call_facts.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "service/rules/match/target.h"

namespace penstock {
namespace {

bool Has(const Condition& condition, Term term) {
  return std::ranges::binary_search(condition.terms, term);
}

// Removes and returns what precedes `separator`, and removes that too.
std::string_view TakeUntil(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

void AddValue(const Values& values, std::string_view value, std::vector<Term>& terms) {
  const auto known = values.terms.find(value);
  terms.push_back(values.present);
  terms.push_back(known == values.terms.end() ? values.other : known->second);
}

}  // namespace

Term CallFacts::FirstTerm(const Condition& condition) {
  for (const Term term : Terms(condition.kind)) {
    if (Has(condition, term)) return term;
  }
  return 0;
}

const Condition* CallFacts::FirstUnmet(std::span<const Condition> when) {
  for (const Condition& condition : when) {
    if (FirstTerm(condition) == 0) return &condition;
  }
  return nullptr;
}

bool CallFacts::Exempts(std::span<const Condition> unless) {
  return !unless.empty() &&
         std::ranges::all_of(unless, [this](const Condition& each) { return MustHold(each); });
}

// Calls `visit` with each way in which a server may read the path.
template <typename Visit>
void CallFacts::ForEachReading(bool lower_case, Visit visit) {
  if (call_.path.empty()) return;
  const std::string_view sent = SplitTarget(call_.path).path;
  if (IsNormalPath(sent, lower_case)) return visit(sent);
  NormalisePath(sent, Reading::kNoParameters, lower_case, scratch_.first_reading);
  visit(scratch_.first_reading);
  if (IsNormalPath(sent, false)) return;
  for (const Reading reading : {Reading::kUsual, Reading::kLoose, Reading::kLiteral}) {
    if (reading == Reading::kUsual && sent.find_first_of(";%") == std::string_view::npos) continue;
    NormalisePath(sent, reading, lower_case, scratch_.other_reading);
    if (scratch_.other_reading != scratch_.first_reading) visit(scratch_.other_reading);
  }
}

bool CallFacts::MustHold(const Condition& condition) {
  if (FirstTerm(condition) == 0) return false;
  const auto wanted = [&](Term term) { return Has(condition, term); };
  if (condition.kind == ConditionKind::kEndpoint) {
    bool holds = true;
    ForEachReading(vocabulary_.ignore_path_case, [&](std::string_view reading) {
      scratch_.exact_terms.clear();
      vocabulary_.exact_endpoints.Find(call_.method, reading, scratch_.exact_terms);
      holds &= std::ranges::any_of(scratch_.exact_terms, wanted);
    });
    return holds;
  }
  if (condition.kind == ConditionKind::kQuery) {
    if (query_has_fragment_) return false;
    return wanted(condition.name) ||
           std::ranges::all_of(Terms(ConditionKind::kQuery), [&](Term term) {
             return vocabulary_.meanings[term].name != condition.name || wanted(term);
           });
  }
  return true;
}

void CallFacts::ForEachEndpointReading(absl::FunctionRef<void(std::span<const Term>)> visit) {
  if (call_.path.empty()) return visit({});
  const auto look_up = [&](const EndpointIndex& index, bool lower_case) {
    ForEachReading(lower_case, [&](std::string_view reading) {
      scratch_.exact_terms.clear();
      index.Find(call_.method, reading, scratch_.exact_terms);
      visit(scratch_.exact_terms);
    });
  };
  look_up(vocabulary_.endpoints, true);
  if (!vocabulary_.ignore_path_case) look_up(vocabulary_.exact_endpoints, false);
}

const std::optional<Address>& CallFacts::address() {
  if (!address_parsed_ && !call_.ip.empty()) {
    address_ = Address::Parse(call_.ip);
    if (address_) address_ = UndoNat64(*address_, vocabulary_.nat64_prefixes);
  }
  address_parsed_ = true;
  return address_;
}

std::string_view CallFacts::path() {
  if (path_.empty() && !call_.path.empty()) {
    path_ = SplitTarget(call_.path).path;
    if (!IsNormalPath(path_, true)) {
      // Parameters go first, or an escaped slash inside one would start a new segment.
      NormalisePath(path_, Reading::kNoParameters, true, scratch_.first_reading);
      NormalisePath(scratch_.first_reading, Reading::kLoose, true, scratch_.path);
      path_ = scratch_.path;
    }
  }
  return path_;
}

std::string_view CallFacts::method() {
  if (std::ranges::none_of(call_.method, [](char c) { return absl::ascii_islower(c); })) {
    return call_.method;
  }
  scratch_.method.assign(call_.method);
  absl::AsciiStrToUpper(&scratch_.method);
  return scratch_.method;
}

void CallFacts::ReadAsReleased() {
  as_released_ = address_parsed_ = true;
  address_ = Address::Parse(call_.ip);
  if (call_.path.empty()) return;
  NormalisePath(SplitTarget(call_.path).path, Reading::kUsual, vocabulary_.ignore_path_case,
                scratch_.path);
  path_ = scratch_.path;
}

void CallFacts::Collect(ConditionKind kind) {
  collected_.set(static_cast<size_t>(kind));
  std::vector<Term>& terms = scratch_.terms[static_cast<size_t>(kind)];
  terms.clear();
  switch (kind) {
    case ConditionKind::kListed:
      CollectWord(kind, caller_.listed ? "true" : "false");
      break;
    case ConditionKind::kPlan:
      CollectWord(kind, caller_.plan);
      break;
    case ConditionKind::kKey:
      if (caller_.key) {
        const auto key = vocabulary_.keys.find(*caller_.key);
        if (key != vocabulary_.keys.end()) terms.push_back(key->second);
      }
      break;
    case ConditionKind::kWorkspace:
      CollectWord(kind, caller_.workspace);
      break;
    case ConditionKind::kMethod:
      CollectWord(kind, method());
      if (method() == "HEAD") CollectWord(kind, "GET");
      break;
    case ConditionKind::kAttribute:
      CollectAttributes(terms);
      break;
    case ConditionKind::kEndpoint:
      ForEachReading(true, [&](std::string_view reading) {
        vocabulary_.endpoints.Find(call_.method, reading, terms);
      });
      break;
    case ConditionKind::kIp:
      if (const std::optional<Address>& ip = address()) vocabulary_.networks.Find(*ip, terms);
      break;
    case ConditionKind::kQuery:
      CollectQuery(terms);
      break;
  }
}

void CallFacts::CollectWord(ConditionKind kind, std::string_view word) {
  const auto index = static_cast<size_t>(kind);
  const auto known = vocabulary_.words[index].find(word);
  if (known != vocabulary_.words[index].end()) scratch_.terms[index].push_back(known->second);
}

void CallFacts::CollectAttributes(std::vector<Term>& terms) const {
  for (const auto& [name, value] : call_.attributes) {
    const auto values = vocabulary_.attributes.find(name);
    if (values == vocabulary_.attributes.end() || value.empty()) continue;
    const bool is_first = std::ranges::count(terms, values->second.present) == 0 &&
                          FindAttribute(call_, name) == value;
    if (is_first) AddValue(values->second, value, terms);
  }
}

void CallFacts::CollectQuery(std::vector<Term>& terms) {
  std::string_view query = SplitTarget(call_.path).query;
  query_has_fragment_ = absl::StrContains(query, '#');
  while (!query.empty()) {
    std::string_view value = TakeUntil(query, '&');
    if (query_has_fragment_) value = value.substr(0, value.find('#'));
    const std::string_view name = TakeUntil(value, '=');
    const auto values = vocabulary_.parameters.find(DecodeQueryText(name, scratch_.query_text));
    if (values == vocabulary_.parameters.end()) continue;
    AddValue(values->second, DecodeQueryText(value, scratch_.query_text), terms);
  }
  std::ranges::sort(terms);
  terms.erase(std::ranges::unique(terms).begin(), terms.end());
}

}  // namespace penstock
