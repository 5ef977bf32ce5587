#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "service/rules/match/domain.h"

namespace penstock {

// Every loaded domain. Immutable; any thread may use it.
class RuleSet {
 public:
  RuleSet(std::vector<Domain> domains, std::vector<std::string> warnings);

  // Null if there is none of that name.
  const Domain* Find(std::string_view name) const;

  // The same for a name that a person gave, who may leave out that of the only domain. Fails with
  // NOT_FOUND, or INVALID_ARGUMENT if an empty name is ambiguous.
  absl::StatusOr<const Domain*> Choose(std::string_view name) const;

  // In order of name.
  std::span<const Domain> domains() const { return domains_; }

  // What loaded but is probably a mistake, each as "file:line: cause".
  std::span<const std::string> warnings() const { return warnings_; }

 private:
  std::vector<Domain> domains_;
  absl::flat_hash_map<std::string_view, const Domain*> by_name_;
  std::vector<std::string> warnings_;
};

}  // namespace penstock
