#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "service/rules/domain.h"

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

// Of all rule files together.
inline constexpr size_t kMaxRuleBytes = size_t{256} << 20;

struct RuleFile {
  std::string path;
  std::string text;
};

struct LoadOptions {
  // Joins descriptor files of one domain, in order of path.
  bool merge_domains = false;
  // Makes descriptor files' months follow the calendar.
  bool calendar_months = false;
  // Makes a descriptor's value "sha256:HEX" stand for the value with that digest. See WithoutKeys.
  bool digest_values = false;
};

// Reads the files that `paths` name, and those below the directories but for dot
// files and editors' leftovers. It is an error to find none.
absl::StatusOr<std::vector<RuleFile>> ReadRuleFiles(std::span<const std::string> paths);

// An error reads "file:line: cause", with the nearest valid spelling.
absl::StatusOr<std::shared_ptr<const RuleSet>> CompileRules(std::span<const RuleFile> files,
                                                            const LoadOptions& options = {});

// Reads and compiles.
absl::StatusOr<std::shared_ptr<const RuleSet>> LoadRules(std::span<const std::string> paths,
                                                         const LoadOptions& options = {});

}  // namespace penstock
