#include "service/rules/match/buckets.h"

namespace penstock {
namespace {

// Each kind of value has a tag of its own, so a stand-in never equals the real thing.
constexpr char kKeyTag = 'k';
constexpr char kWorkspaceTag = 'w';
constexpr char kIpv4Tag = '4';
constexpr char kIpv6Tag = '6';
constexpr char kOpaqueAddressTag = 'o';
constexpr char kNoKeyTag = 'n';
constexpr char kNoWorkspaceTag = 'v';
constexpr char kNobodyTag = '-';
constexpr char kTemplateTag = 't';
constexpr char kPathTag = '/';
constexpr char kMethodTag = 'm';
constexpr char kPlanTag = 'p';
constexpr char kAttributeTag = 'a';

void AddAddress(const PolicyRule& rule, CallFacts& facts, DigestBuilder& id) {
  if (const std::optional<Address>& address = facts.address()) {
    id.AddTag(address->is_v4() ? kIpv4Tag : kIpv6Tag).Add(AddressId(*address, rule.ipv6_prefix));
  } else if (!facts.call().ip.empty()) {
    id.AddTag(kOpaqueAddressTag).Add(facts.call().ip);
  } else {
    id.AddTag(kNobodyTag);
  }
}

void AddKey(const PolicyRule& rule, CallFacts& facts, DigestBuilder& id) {
  if (const std::optional<Digest>& key = facts.caller().key) {
    id.AddTag(kKeyTag).Add(*key);
  } else {
    AddAddress(rule, facts, id.AddTag(kNoKeyTag));
  }
}

std::string_view CountedMethod(CallFacts& facts) {
  const std::string_view method = facts.method();
  return method == "HEAD" ? "GET" : method;
}

void AddEndpoint(const PolicyRule& rule, CallFacts& facts, DigestBuilder& id) {
  for (const Condition& condition : rule.when) {
    if (condition.kind != ConditionKind::kEndpoint) continue;
    if (const Term term = facts.FirstTerm(condition)) {
      id.AddTag(kTemplateTag).Add(facts.TemplateId(term));
      return;
    }
  }
  id.AddTag(kPathTag).Add(CountedMethod(facts)).Add(facts.path());
}

}  // namespace

const Dimension* MissingDimension(const PolicyRule& rule, CallFacts& facts) {
  using enum Dimension::Kind;
  const Call& call = facts.call();
  for (const Dimension& dimension : rule.per) {
    if ((dimension.kind == kIp && call.ip.empty()) ||
        (dimension.kind == kEndpoint && call.path.empty()) ||
        (dimension.kind == kMethod && call.method.empty()) ||
        (dimension.kind == kAttribute && FindAttribute(facts.call(), dimension.name).empty())) {
      return &dimension;
    }
  }
  return nullptr;
}

Digest BucketId(const PolicyRule& rule, uint8_t lane, CallFacts& facts) {
  DigestBuilder id;
  id.Add(rule.id).AddTag(static_cast<char>(lane));
  for (const Dimension& dimension : rule.per) {
    switch (dimension.kind) {
      case Dimension::Kind::kKey:
        AddKey(rule, facts, id);
        break;
      case Dimension::Kind::kWorkspace:
        if (facts.caller().workspace.empty()) {
          AddKey(rule, facts, id.AddTag(kNoWorkspaceTag));
        } else {
          id.AddTag(kWorkspaceTag).Add(facts.caller().workspace);
        }
        break;
      case Dimension::Kind::kIp:
        AddAddress(rule, facts, id);
        break;
      case Dimension::Kind::kEndpoint:
        AddEndpoint(rule, facts, id);
        break;
      case Dimension::Kind::kMethod:
        id.AddTag(kMethodTag).Add(CountedMethod(facts));
        break;
      case Dimension::Kind::kPlan:
        id.AddTag(kPlanTag).Add(facts.caller().plan);
        break;
      case Dimension::Kind::kAttribute:
        id.AddTag(kAttributeTag)
            .Add(dimension.name)
            .Add(FindAttribute(facts.call(), dimension.name));
        break;
    }
  }
  return id.Finish();
}

Digest AddressId(Address address, int ipv6_prefix) {
  const absl::uint128 bits = address.is_v4() ? address.bits : address.Prefix(ipv6_prefix).bits;
  return {.high = absl::Uint128High64(bits), .low = absl::Uint128Low64(bits)};
}

}  // namespace penstock
