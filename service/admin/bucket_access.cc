#include "service/admin/bucket_access.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "google/protobuf/util/time_util.h"
#include "service/rules/limit_syntax.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

// A policy may have thousands of rules, and calls wait while the worker settles these.
constexpr size_t kBucketsPerTurn = 16;

bool IsShared(const Rule& rule, const ResolvedSubject& subject, const Caller& caller) {
  const bool is_somebody = subject.key() || !subject.partial_call.ip.empty();
  switch (rule.owner) {
    case Rule::Owner::kEveryone:
      return true;
    case Rule::Owner::kWorkspace:
      return !is_somebody || !caller.workspace.empty();
    case Rule::Owner::kKey:
      return !is_somebody;
    case Rule::Owner::kValue:
      break;
  }
  return false;
}

absl::Status NothingUnder(std::string_view name, const Domain& domain) {
  std::vector<std::string_view> names;
  for (const Rule* rule : domain.Rules()) names.emplace_back(rule->name);
  if (std::ranges::count(names, name) == 0) {
    return absl::NotFoundError(
        absl::StrCat("there is no rule ", Quoted(name), SpellingHint(name, names)));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "rule ", Quoted(name), " has no bucket for this caller; give all that it counts by"));
}

v1::BucketUsage Describe(const Decision& decision, size_t index, bool shared) {
  const Outcome& outcome = decision.outcome(index);
  v1::BucketUsage usage;
  usage.set_rule(decision.rules[index]->name);
  usage.set_limit(DescribeLimit(decision.charge(index).limit));
  usage.set_remaining(outcome.remaining);
  *usage.mutable_reset_after() =
      google::protobuf::util::TimeUtil::MicrosecondsToDuration(outcome.reset_after.count());
  usage.set_has_room(outcome.fits && decision.charge(index).limit.count > 0);
  usage.set_shared(shared);
  return usage;
}

}  // namespace

absl::Status BucketAccess::Prepare(const ResolvedSubject& subject, Purpose purpose,
                                   Decision& decision) const {
  absl::Status status;
  loop_.PostAndWait([&] {
    if (subject.domain->policy) {
      status =
          limiter_.Prepare(*subject.domain, {.call = subject.call(), .purpose = purpose}, decision);
    } else {
      const DescriptorRequest descriptor = {.entries = subject.attributes};
      limiter_.Prepare(*subject.domain, {&descriptor, 1}, kNever, decision);
    }
  });
  return status;
}

absl::Status BucketAccess::Decide(Decision& decision) const {
  absl::Notification decided;
  // Posted, so that the worker has let go of the decision when the wait ends.
  loop_.Post([&] { limiter_.Decide(decision, [&] { loop_.Post([&] { decided.Notify(); }); }); });
  decided.WaitForNotification();
  return decision.transaction.status;
}

absl::StatusOr<std::vector<v1::BucketUsage>> BucketAccess::Visit(const ResolvedSubject& subject,
                                                                 std::string_view rule,
                                                                 Purpose purpose) const {
  Decision all;
  if (absl::Status status = Prepare(subject, purpose, all); !status.ok()) return status;
  const auto is_shared = [&](const Rule* each) {
    return IsShared(*each, subject, all.match.caller);
  };
  const auto is_wanted = [&](size_t i) {
    if (!rule.empty()) return all.rules[i]->name == rule;
    return purpose != Purpose::kReset || (!is_shared(all.rules[i]) && !IsSlot(all.charge(i).limit));
  };

  std::vector<v1::BucketUsage> buckets;
  for (size_t next = 0; next < all.rules.size();) {
    Decision turn;
    turn.config = all.config;
    turn.domain = all.domain;
    turn.purpose = purpose;
    for (; next < all.rules.size() && turn.rules.size() < kBucketsPerTurn; ++next) {
      if (!is_wanted(next)) continue;
      turn.rules.push_back(all.rules[next]);
      Charge& charge = turn.transaction.charges.emplace_back(all.charge(next));
      charge.action = purpose == Purpose::kReset ? Action::kReset : Action::kLook;
      charge.vote = Vote::kNone;
    }
    if (absl::Status status = Decide(turn); !status.ok()) return status;
    for (size_t i = 0; i < turn.rules.size(); ++i) {
      buckets.push_back(Describe(turn, i, is_shared(turn.rules[i])));
    }
  }
  if (buckets.empty() && !rule.empty()) return NothingUnder(rule, *subject.domain);
  return buckets;
}

}  // namespace penstock
