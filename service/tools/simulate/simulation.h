#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "service/base/clock.h"
#include "service/limiter/decision.h"
#include "service/limiter/grant.h"
#include "service/limiter/matcher.h"
#include "service/rules/match/rule_set.h"
#include "service/store/memory/memory_store.h"
#include "service/tools/simulate/caller_tally.h"
#include "service/tools/simulate/descriptor_template.h"
#include "service/tools/simulate/request.h"
#include "service/tools/simulate/timeline.h"

namespace penstock {

struct SimulationOptions {
  // Empty means the only one.
  std::string domain;
  // A descriptor file needs at least one. A policy uses none.
  std::vector<DescriptorTemplate> descriptors;
  // For the calls that do not say how long they last.
  std::optional<Micros> hold;
  bool quota_mode = false;
  // Names callers by their API keys, and not by label or fingerprint.
  bool show_keys = false;
  size_t max_memory_bytes = size_t{256} << 20;
};

struct RuleTally {
  const Rule* rule = nullptr;
  // Calls that it applied to.
  int64_t applied = 0;
  // Calls that it was the first to refuse or, if it is a shadow rule, that it would have refused.
  Occurrences refusals;
  // Calls that lacked what it needs: an address, an attribute, a duration or a meter's amount.
  int64_t skipped = 0;
};

struct SimulationResults {
  Occurrences calls;
  int64_t refused = 0;
  // Allowed because no limit applied.
  int64_t unlimited = 0;
  // Allowed, but a shadow rule would have refused them.
  int64_t shadow_refused = 0;
  // Allowed after a wait in a leaky bucket.
  int64_t delayed = 0;
  Micros longest_delay{};
  // In the order in which they first came up.
  std::vector<RuleTally> rules;
  CallerTally callers;
  Timeline timeline;
};

// One domain of a rule set, deciding calls with the real matcher and store on a clock of its own.
class Simulation {
 public:
  static absl::StatusOr<std::unique_ptr<Simulation>> Create(std::shared_ptr<const RuleSet> rules,
                                                            SimulationOptions options);

  // Decides a call that is no earlier than the last. The decision lasts until the next.
  const Decision& Play(const Request& request);

  // Adds the caller of the last call, which was refused, to `tally`.
  void TallyRefusal(const Request& request, CallerTally& tally);

  const Domain& domain() const { return *domain_; }
  const SimulationResults& results() const { return results_; }
  // Buckets that were forgotten for lack of memory, which lets more calls through.
  int64_t evictions() const { return store_.stats().evictions; }

 private:
  // An admitted call that has not ended, and how it will.
  struct OpenCall {
    Grant grant;
    // Their meters' names are the rules' own.
    std::vector<MeterAmount> amounts;
    int64_t status = 0;
  };

  Simulation(std::shared_ptr<const RuleSet> rules, SimulationOptions options);

  std::optional<Micros> DurationOf(const Request& request) const;
  void Match(const Request& request);
  void Settle(const Charges& charges, Transaction& transaction);
  void AdvanceTo(Micros time);
  void HoldGrant(const Request& request);
  bool IsReserved(size_t charge) const;
  void ReportToMeters(const Request& request);
  void Record(const Request& request);
  RuleTally& TallyOf(const Rule* rule);
  void TallyCaller(const Request& request, size_t charge, CallerTally& tally);
  std::string NameCaller(const Call& call, size_t charge) const;

  const SimulationOptions options_;
  ManualClock clock_{Micros(1)};
  MemoryStore store_;
  const Config config_;
  Matcher matcher_;
  const Domain* domain_ = nullptr;

  // The stages of the last call.
  ChargesBatch batch_;
  Transaction transaction_;
  std::optional<Decision> decision_;
  // What the call sent to a descriptor file, and the entries that those descriptors point to.
  std::vector<DescriptorRequest> descriptors_;
  std::vector<std::vector<Attribute>> entries_;
  std::vector<MeterAmount> estimates_;
  // For a report to a meter, or the settlement of a grant.
  Charges report_;
  Transaction aside_;
  // By when they end.
  std::multimap<Micros, OpenCall> open_calls_;
  SimulationResults results_;
  absl::flat_hash_map<const Rule*, size_t> rule_indexes_;
};

}  // namespace penstock
