#include "service/tools/simulate/simulation.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/log/check.h"
#include "absl/memory/memory.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "service/limiter/side_charges.h"
#include "service/observe/history/usage.h"
#include "service/rules/match/policy.h"

namespace penstock {
namespace {

// Past this many calls in flight, a call's grant is left to expire.
constexpr size_t kMaxOpenCalls = 250'000;
constexpr size_t kMaxNameBytes = 80;

// Whether no earlier charge of `decision` has the same rule and passes `alike`.
template <typename Predicate>
bool IsFirst(const Decision& decision, size_t charge, Predicate alike) {
  for (size_t i = 0; i < charge; ++i) {
    if (decision.charges.rules[i] == decision.charges.rules[charge] && alike(i)) return false;
  }
  return true;
}

bool HasTerms(const Rule* rule) { return rule->terms != nullptr; }

// An attribute such as `reserve.tokens` is the call's own estimate for that meter.
void ReadEstimates(const Policy& policy, const Call& call, std::vector<MeterAmount>& estimates) {
  estimates.clear();
  for (const auto& [name, value] : call.attributes) {
    MeterAmount estimate = {.meter = name};
    if (absl::ConsumePrefix(&estimate.meter, "reserve.") && policy.HasMeter(estimate.meter) &&
        absl::SimpleAtoi(value, &estimate.units)) {
      estimates.push_back(estimate);
    }
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Simulation>> Simulation::Create(std::shared_ptr<const RuleSet> rules,
                                                               SimulationOptions options) {
  auto simulation = absl::WrapUnique(new Simulation(std::move(rules), std::move(options)));
  const absl::StatusOr<const Domain*> domain =
      simulation->matcher_.FindDomain(simulation->options_.domain);
  if (!domain.ok()) {
    return absl::Status(domain.status().code(),
                        absl::StrCat(domain.status().message(), "\nChoose one with --domain."));
  }
  if ((*domain)->descriptors && simulation->options_.descriptors.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the domain '", (*domain)->name,
                     "' is a descriptor file\n"
                     "Say what Envoy sends for a call, as in --descriptor 'remote_address={ip}'."));
  }
  simulation->domain_ = *domain;
  return simulation;
}

Simulation::Simulation(std::shared_ptr<const RuleSet> rules, SimulationOptions options)
    : options_(std::move(options)),
      store_(clock_, options_.max_memory_bytes),
      config_{.rules = std::move(rules)},
      matcher_(config_, clock_, /*observer=*/nullptr, options_.quota_mode, /*may_adopt=*/nullptr) {}

const Decision& Simulation::Play(const Request& request) {
  AdvanceTo(request.at);
  Match(request);
  Settle(batch_.all().front(), transaction_);
  decision_.emplace(batch_.all().front(), transaction_, /*shadow_mode=*/false);
  if (decision_->admitted()) {
    HoldGrant(request);
    ReportToMeters(request);
  }
  Record(request);
  return *decision_;
}

void Simulation::Settle(const Charges& charges, Transaction& transaction) {
  transaction.charges = charges.list;
  if (charges.has_side_charges) {
    SideCharges(store_, /*shadow_mode=*/false).Apply(charges, transaction, [] {});
  } else {
    store_.Apply(transaction, [] {});
  }
}

std::optional<Micros> Simulation::DurationOf(const Request& request) const {
  return request.duration ? request.duration : options_.hold;
}

void Simulation::Match(const Request& request) {
  const auto cost = static_cast<uint64_t>(request.cost);
  batch_.Clear();
  if (!domain_->takes_descriptors()) {
    PolicyRequest asked = {.call = request.call, .cost = cost, .priced = !request.has_own_cost};
    ReadEstimates(*domain_->policy, request.call, estimates_);
    asked.estimates = estimates_;
    if (DurationOf(request) || !estimates_.empty()) asked.grant_name = results_.calls.count;
    Charges& charges = batch_.Add();
    CHECK_OK(matcher_.Match(*domain_, asked, charges));
    // A call of unknown length needs no grant for its slots, but one for its amounts and status.
    if (!asked.grant_name && std::ranges::any_of(charges.rules, HasTerms)) {
      asked.grant_name = results_.calls.count;
      CHECK_OK(matcher_.Match(*domain_, asked, charges));
    }
    return;
  }
  descriptors_.clear();
  entries_.resize(options_.descriptors.size());
  for (const DescriptorTemplate& descriptor : options_.descriptors) {
    std::vector<Attribute>& entries = entries_[descriptors_.size()];
    if (descriptor.Fill(request.call, entries)) {
      descriptors_.push_back({.entries = entries, .cost = cost});
    }
  }
  CHECK_OK(matcher_.Match(*domain_, descriptors_, kNever, batch_));
}

void Simulation::AdvanceTo(Micros time) {
  const auto set_clock = [this](Micros to) {
    if (const Micros now = clock_.Now().wall; to > now) clock_.Advance(to - now);
  };
  while (!open_calls_.empty() && open_calls_.begin()->first <= time) {
    const auto ended = open_calls_.extract(open_calls_.begin());
    const OpenCall& call = ended.mapped();
    set_clock(ended.key());
    matcher_.Match(call.grant, Purpose::kRelease, report_,
                   {.amounts = call.amounts, .status = call.status});
    Settle(report_, aside_);
  }
  set_clock(time);
}

void Simulation::HoldGrant(const Request& request) {
  const Grant* grant = GrantMade(*decision_);
  if (grant == nullptr) return;
  const Micros length = decision_->verdict.delay + DurationOf(request).value_or(Micros::zero());
  if (length > Micros::zero() && open_calls_.size() >= kMaxOpenCalls) return;
  OpenCall call = {.grant = *grant, .status = request.status};
  for (size_t i = 0; i < decision_->size(); ++i) {
    MeterAmount amount = {.meter = decision_->rule(i).meter};
    if (IsReserved(i) &&
        absl::SimpleAtoi(FindAttribute(request.call, amount.meter), &amount.units)) {
      call.amounts.push_back(amount);
    }
  }
  open_calls_.emplace(request.at + length, std::move(call));
}

bool Simulation::IsReserved(size_t charge) const {
  const Rule& rule = decision_->rule(charge);
  return !rule.meter.empty() && std::ranges::count(decision_->charges.grant.reservations, rule.id,
                                                   &Grant::Reservation::rule_id) > 0;
}

// A call's attribute that has a meter's name is what the call turned out to cost.
void Simulation::ReportToMeters(const Request& request) {
  const std::span<const Rule* const> rules = decision_->charges.rules;
  for (size_t i = 0; i < rules.size(); ++i) {
    const std::string& meter = rules[i]->meter;
    if (meter.empty() || IsReserved(i) || !IsFirst(*decision_, i, [](size_t) { return true; }))
      continue;
    PolicyRequest report = {.call = request.call, .purpose = Purpose::kReport, .meter = meter};
    if (!absl::SimpleAtoi(FindAttribute(request.call, meter), &report.cost)) {
      ++TallyOf(rules[i]).skipped;
    } else if (std::ranges::count(rules.first(i), meter, &Rule::meter) == 0) {
      CHECK_OK(matcher_.Match(*domain_, report, report_));
      Settle(report_, aside_);
    }
  }
}

void Simulation::Record(const Request& request) {
  const bool admitted = decision_->admitted();
  results_.calls.Add(request);
  results_.timeline.Add(request.at, admitted);
  for (const Rule* rule : decision_->charges.skipped) ++TallyOf(rule).skipped;

  const auto misfits = [this](size_t i) { return !decision_->outcome(i).fits; };
  for (size_t i = 0; i < decision_->size(); ++i) {
    const Rule* rule = decision_->charges.rules[i];
    RuleTally& tally = TallyOf(rule);
    if (IsFirst(*decision_, i, [](size_t) { return true; })) ++tally.applied;
    if (rule->shadow ? misfits(i) && IsFirst(*decision_, i, misfits)
                     : decision_->verdict.refusing == i) {
      tally.refusals.Add(request);
      TallyCaller(request, i, results_.callers);
    }
  }

  if (!admitted) {
    ++results_.refused;
    return;
  }
  if (decision_->size() == 0) ++results_.unlimited;
  if (decision_->verdict.shadow_refusing) ++results_.shadow_refused;
  if (decision_->verdict.delay > Micros::zero()) ++results_.delayed;
  results_.longest_delay = std::max(results_.longest_delay, decision_->verdict.delay);
}

RuleTally& Simulation::TallyOf(const Rule* rule) {
  const auto [found, is_new] = rule_indexes_.try_emplace(rule, results_.rules.size());
  if (is_new) results_.rules.push_back({.rule = rule});
  return results_.rules[found->second];
}

void Simulation::TallyRefusal(const Request& request, CallerTally& tally) {
  if (const std::optional<size_t> charge = decision_->verdict.refusing)
    TallyCaller(request, *charge, tally);
}

void Simulation::TallyCaller(const Request& request, size_t charge, CallerTally& tally) {
  const Call& call = request.call;
  const Rule* rule = decision_->charges.rules[charge];
  const uint64_t id = !decision_->charges.caller
                          ? absl::HashOf(rule, decision_->charge(charge).bucket)
                          : absl::HashOf(rule, decision_->charges.caller->key,
                                         call.key.empty() ? call.ip : std::string_view());
  tally.Add(id, request, [&] {
    const Caller caller = decision_->charges.caller.value_or(Caller());
    return CallerTally::Entry{
        .caller = NameCaller(call, charge).substr(0, kMaxNameBytes),
        .plan = std::string(caller.plan),
        .plan_source = std::string(caller.plan.empty() ? "" : SourceName(caller.plan_source)),
        .rule = rule->name,
        .shadow = rule->shadow};
  });
}

std::string Simulation::NameCaller(const Call& call, size_t charge) const {
  const auto name_key = [&] {
    if (options_.show_keys) return std::string(call.key);
    const Caller caller = decision_->charges.caller.value_or(Caller());
    if (!caller.label.empty()) return std::string(caller.label);
    return "key " + Fingerprint(caller.key ? *caller.key : Digest::Of(call.key));
  };
  for (size_t i = 0; i < descriptors_.size(); ++i) {
    if (decision_->charges.descriptors[i].charge != charge) continue;
    return absl::StrJoin(
        descriptors_[i].entries, ",", [&](std::string* out, const Attribute& entry) {
          absl::StrAppend(out, entry.name, "=", entry.value == call.key ? name_key() : entry.value);
        });
  }
  if (!call.key.empty()) return name_key();
  return call.ip.empty() ? "anonymous" : std::string(call.ip);
}

}  // namespace penstock
