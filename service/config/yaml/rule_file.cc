#include "service/config/yaml/rule_file.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "service/config/yaml/descriptor_loader.h"
#include "service/config/yaml/file_reader.h"
#include "service/config/yaml/policy_loader.h"
#include "service/config/yaml/yaml.h"
#include "service/rules/spelling.h"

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

absl::Status TooManyRuleBytes(std::string_view path) {
  return absl::InvalidArgumentError(
      absl::StrCat(path, ": the rule files come to over ", kMaxRuleBytes >> 20, " MiB"));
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

}  // namespace penstock
