#include "service/rules/rule_set.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "service/rules/descriptor_loader.h"
#include "service/rules/file_reader.h"
#include "service/rules/policy_loader.h"
#include "service/rules/rule_files.h"
#include "service/rules/spelling.h"
#include "service/rules/yaml.h"

namespace penstock {
namespace {

// Gathers files into domains.
class Compiler {
 public:
  explicit Compiler(const LoadOptions& options) : options_(options) {}

  absl::Status Add(const RuleFile& file) {
    const absl::StatusOr<YamlDocument> document = YamlDocument::Parse(file.path, file.text);
    if (!document.ok()) return document.status();
    FileReader reader(file.path, *document, warnings_);
    if (document->IsNull(document->root())) {
      reader.Fail({}, "the file is empty; a rule file needs a domain");
    } else if (IsPolicy(*document)) {
      AddPolicy(reader, file.path);
    } else {
      AddDescriptors(reader, file.path);
    }
    return reader.status();
  }

  std::shared_ptr<const RuleSet> Finish() && {
    std::vector<Domain> domains;
    for (auto& [name, pending] : domains_) {
      domains.push_back({.name = name, .policy = std::move(pending.policy)});
      if (pending.loader) domains.back().descriptors = std::move(*pending.loader).Finish();
    }
    return std::make_shared<RuleSet>(std::move(domains), std::move(warnings_));
  }

 private:
  struct Pending {
    std::string path;
    std::unique_ptr<const Policy> policy;
    std::optional<DescriptorLoader> loader;
  };

  // Null after an error.
  Pending* Claim(FileReader& reader, std::string_view domain, const std::string& path,
                 bool may_merge) {
    if (!reader.ok()) return nullptr;
    const auto [entry, added] = domains_.try_emplace(std::string(domain), Pending{.path = path});
    if (added || (may_merge && entry->second.loader)) return &entry->second;
    reader.Fail(reader.document().root(),
                absl::StrCat("domain ", Quoted(domain), " is also in ", entry->second.path));
    return nullptr;
  }

  void AddPolicy(FileReader& reader, const std::string& path) {
    std::string domain;
    std::unique_ptr<const Policy> policy = LoadPolicy(reader, domain);
    if (Pending* pending = Claim(reader, domain, path, false)) pending->policy = std::move(policy);
  }

  void AddDescriptors(FileReader& reader, const std::string& path) {
    const WrittenFile file = DecodeFile(reader);
    Pending* pending = Claim(reader, file.domain, path, options_.merge_domains);
    if (pending == nullptr) return;
    if (!pending->loader)
      pending->loader.emplace(file.domain, options_.calendar_months, options_.digest_values);
    pending->loader->Add(reader, file);
  }

  LoadOptions options_;
  std::map<std::string, Pending> domains_;
  std::vector<std::string> warnings_;
};

}  // namespace

RuleSet::RuleSet(std::vector<Domain> domains, std::vector<std::string> warnings)
    : domains_(std::move(domains)), warnings_(std::move(warnings)) {
  std::ranges::sort(domains_, {}, &Domain::name);
  for (const Domain& domain : domains_) by_name_[domain.name] = &domain;
}

const Domain* RuleSet::Find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

absl::StatusOr<const Domain*> RuleSet::Choose(std::string_view name) const {
  if (name.empty() && domains_.size() == 1) return domains_.data();
  if (const Domain* domain = Find(name)) return domain;
  std::vector<std::string_view> names;
  for (const Domain& domain : domains_) names.emplace_back(domain.name);
  const std::string hint = SpellingHint(name, names);
  if (name.empty()) return absl::InvalidArgumentError("name a domain" + hint);
  return absl::NotFoundError(absl::StrCat("there is no domain ", Quoted(name), hint));
}

absl::StatusOr<std::shared_ptr<const RuleSet>> CompileRules(std::span<const RuleFile> files,
                                                            const LoadOptions& options) {
  if (files.empty()) return absl::InvalidArgumentError("there are no rule files");
  std::vector<const RuleFile*> ordered;
  size_t bytes = 0;
  for (const RuleFile& file : files) {
    bytes += file.text.size();
    if (bytes > kMaxRuleBytes) return TooManyRuleBytes(file.path);
    ordered.push_back(&file);
  }
  std::ranges::stable_sort(ordered, {}, &RuleFile::path);

  Compiler compiler(options);
  for (const RuleFile* file : ordered) {
    if (absl::Status status = compiler.Add(*file); !status.ok()) return status;
  }
  return std::move(compiler).Finish();
}

absl::StatusOr<std::shared_ptr<const RuleSet>> LoadRules(std::span<const std::string> paths,
                                                         const LoadOptions& options) {
  const absl::StatusOr<std::vector<RuleFile>> files = ReadRuleFiles(paths);
  if (!files.ok()) return files.status();
  return CompileRules(*files, options);
}

}  // namespace penstock
