#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "service/config/yaml/yaml.h"

namespace penstock {

// True, yes or on, or their opposites, in any letter case.
std::optional<bool> ParseFlag(std::string_view text);

struct YamlEntry {
  std::string_view name;
  const YamlNode* key = nullptr;
  const YamlNode* value = nullptr;
};

// The entries of a mapping, each name once.
class Fields {
 public:
  using Entries = absl::InlinedVector<YamlEntry, 8>;

  Fields() = default;
  explicit Fields(Entries entries) : entries_(std::move(entries)) {}

  // The value of that name, or null. Searches linearly.
  const YamlNode* Find(std::string_view name) const;

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  size_t size() const { return entries_.size(); }

 private:
  Entries entries_;
};

// Reads typed values from one rule file. It keeps the first error and answers
// with harmless defaults, so that a loader need check only where it matters.
// The document and the warnings must outlive it.
class FileReader {
 public:
  // Whether a message may quote a name, which in some places may be an API key.
  enum class Names : uint8_t { kPublic, kMayBeSecret };

  FileReader(std::string_view path, const YamlDocument& document,
             std::vector<std::string>& warnings)
      : path_(path), document_(document), warnings_(warnings) {}

  const YamlDocument& document() const { return document_; }
  const absl::Status& status() const { return status_; }
  bool ok() const { return status_.ok(); }

  void Fail(const YamlNode& node, std::string_view cause);
  void Warn(const YamlNode& node, std::string_view cause);

  // Fails with "unknown `what` 'word'" and the nearest valid spelling.
  void FailUnknown(const YamlNode& node, std::string_view what,
                   std::span<const std::string_view> valid, Names names = Names::kPublic);

  // The value, or a default after failing at `node`.
  template <typename Value>
  Value Take(const YamlNode& node, absl::StatusOr<Value> parsed) {
    if (parsed.ok()) return *std::move(parsed);
    Fail(node, parsed.status().message());
    return Value();
  }

  // A scalar that is not empty, as written. `what` names it in errors.
  std::string_view Text(const YamlNode& node, std::string_view what);

  // Absent means false.
  bool Flag(const Fields& fields, std::string_view name);

  // A list's items. Anything else is a list of one, and null of none.
  std::span<const YamlNode> Items(const YamlNode& node) const;

  // Resolves merge keys and refuses a repeated name. Null is an empty mapping.
  Fields Mapping(const YamlNode& node, std::string_view what, Names names = Names::kPublic);

  void RefuseUnknown(const Fields& fields, std::span<const std::string_view> valid,
                     Names names = Names::kPublic);

 private:
  std::string_view path_;
  const YamlDocument& document_;
  std::vector<std::string>& warnings_;
  absl::Status status_;
};

}  // namespace penstock
