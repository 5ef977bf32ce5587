#include "service/planning/match_queue.h"

#include <optional>

namespace penstock {

bool MatchQueue::full() const {
  constexpr size_t kMaxItems = 100'000;
  return charges_.size() + skipped_.size() + ends_.size() >= kMaxItems;
}

void MatchQueue::Push(const Decision& decision) {
  const std::vector<Charge>& charges = decision.transaction.charges;
  charges_.insert(charges_.end(), charges.begin(), charges.end());
  rules_.insert(rules_.end(), decision.rules.begin(), decision.rules.end());
  skipped_.insert(skipped_.end(), decision.match.skipped.begin(), decision.match.skipped.end());
  ends_.push_back({.charges = static_cast<uint32_t>(charges_.size()),
                   .skipped = static_cast<uint32_t>(skipped_.size())});
}

void MatchQueue::Pop(Decision& decision) {
  const End begin = next_ == 0 ? End() : ends_[next_ - 1];
  const End end = ends_[next_++];
  decision.transaction.charges.assign(charges_.begin() + begin.charges,
                                      charges_.begin() + end.charges);
  decision.rules.assign(rules_.begin() + begin.charges, rules_.begin() + end.charges);
  decision.match.skipped.assign(skipped_.begin() + begin.skipped, skipped_.begin() + end.skipped);
  decision.reported = decision.refusing = decision.shadow_refusing = std::nullopt;
  decision.retry_after = decision.delay = Micros::zero();
}

void MatchQueue::Clear() {
  charges_.clear();
  rules_.clear();
  skipped_.clear();
  ends_.clear();
  next_ = 0;
}

}  // namespace penstock
