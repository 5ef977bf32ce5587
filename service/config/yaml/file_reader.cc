#include "service/config/yaml/file_reader.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

// Gathers entries under distinct names. Only a large mapping pays for a table.
class DistinctEntries {
 public:
  // Returns the key that already has the name, or null after adding the entry.
  const YamlNode* Add(const YamlEntry& entry) {
    constexpr size_t kMostSearched = 16;
    if (entries_.size() < kMostSearched) {
      const auto same = std::ranges::find(entries_, entry.name, &YamlEntry::name);
      if (same != entries_.end()) return same->key;
    } else {
      if (keys_.empty()) {
        for (const YamlEntry& earlier : entries_) keys_.emplace(earlier.name, earlier.key);
      }
      const auto [same, added] = keys_.emplace(entry.name, entry.key);
      if (!added) return same->second;
    }
    entries_.push_back(entry);
    return nullptr;
  }

  Fields Finish() && { return Fields(std::move(entries_)); }

 private:
  Fields::Entries entries_;
  absl::flat_hash_map<std::string_view, const YamlNode*> keys_;
};

}  // namespace

std::optional<bool> ParseFlag(std::string_view text) {
  const std::string word = absl::AsciiStrToLower(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

const YamlNode* Fields::Find(std::string_view name) const {
  const auto entry = std::ranges::find(entries_, name, &YamlEntry::name);
  return entry == entries_.end() ? nullptr : entry->value;
}

Text FileReader::Scalar(const YamlNode& node, std::string_view what) {
  const std::string_view text = document_.Text(node);
  if (!node.is_scalar()) {
    Fail(node,
         absl::StrCat(what, " must be one value, not a ", node.is_list() ? "list" : "mapping"));
  } else if (text.empty()) {
    Fail(node, absl::StrCat(what, " is empty"));
  }
  return {text, node.line};
}

std::vector<Text> FileReader::Scalars(const YamlNode& node, std::string_view what) {
  std::vector<Text> texts;
  for (const YamlNode& item : Items(node)) texts.push_back(Scalar(item, what));
  return texts;
}

Text FileReader::Field(const Fields& fields, std::string_view name) {
  const YamlNode* node = fields.Find(name);
  return node == nullptr ? Text() : Scalar(*node, name);
}

bool FileReader::Flag(const Fields& fields, std::string_view name) {
  const YamlNode* node = fields.Find(name);
  if (node == nullptr) return false;
  const std::optional<bool> flag = ParseFlag(Scalar(*node, name).text);
  if (!flag) Fail(*node, absl::StrCat(name, " must be true or false"));
  return flag.value_or(false);
}

std::span<const YamlNode> FileReader::Items(const YamlNode& node) const {
  if (node.is_list()) return document_.Children(node);
  return {&node, document_.IsNull(node) ? 0U : 1U};
}

// Merges nest no deeper than kMaxYamlDepth.
Fields FileReader::Mapping(const YamlNode& node, std::string_view what, Secrecy secrecy) {
  if (!node.is_mapping()) {
    if (!document_.IsNull(node)) Fail(node, absl::StrCat(what, " must be a mapping (name: value)"));
    return {};
  }
  DistinctEntries entries;
  absl::InlinedVector<const YamlNode*, 1> merges;
  const std::span<const YamlNode> children = document_.Children(node);
  for (size_t i = 0; i < children.size() && ok(); i += 2) {
    const YamlNode& key = children[i];
    if (document_.IsMergeKey(key)) {
      merges.push_back(&children[i + 1]);
      continue;
    }
    const YamlEntry entry = {Scalar(key, "a name").text, &key, &children[i + 1]};
    if (const YamlNode* earlier = entries.Add(entry)) {
      Fail(key, absl::StrCat(
                    "duplicate key ",
                    secrecy == Secrecy::kPublic ? Quoted(entry.name) : "in " + std::string(what),
                    ", first on line ", earlier->line));
    }
  }
  for (const YamlNode* merge : merges) {
    for (const YamlNode& source : Items(*merge)) {
      for (const YamlEntry& entry : Mapping(source, "what << merges", secrecy)) entries.Add(entry);
    }
  }
  return std::move(entries).Finish();
}

void FileReader::RefuseUnknown(const Fields& fields, std::span<const std::string_view> valid,
                               Secrecy secrecy) {
  for (const YamlEntry& entry : fields) {
    if (std::ranges::find(valid, entry.name) != valid.end()) continue;
    // A lower-case word with one value is a setting; a misindented key is not.
    const bool is_word =
        std::ranges::all_of(entry.name, [](char c) { return absl::ascii_islower(c) || c == '_'; });
    const bool is_setting = is_word && !entry.value->is_mapping();
    diagnostics_.FailUnknown({entry.name, entry.key->line}, "key", valid,
                             is_setting ? Secrecy::kPublic : secrecy);
    return;
  }
}

}  // namespace penstock
