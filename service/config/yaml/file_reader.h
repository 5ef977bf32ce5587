#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "service/config/yaml/yaml.h"
#include "service/rules/spec/diagnostics.h"

namespace penstock {

// Reads true, yes or on, or their opposites, in any letter case.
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

  // Returns the value of that name, or null. Searches linearly.
  const YamlNode* Find(std::string_view name) const;

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  size_t size() const { return entries_.size(); }

 private:
  Entries entries_;
};

// Reads typed values from one rule file. After an error it returns harmless defaults. The document
// and the diagnostics must outlive it.
class FileReader {
 public:
  FileReader(const YamlDocument& document, Diagnostics& diagnostics)
      : document_(document), diagnostics_(diagnostics) {}

  const YamlDocument& document() const { return document_; }
  Diagnostics& diagnostics() const { return diagnostics_; }
  bool ok() const { return diagnostics_.ok(); }

  void Fail(const YamlNode& node, std::string_view cause) { diagnostics_.Fail(node.line, cause); }
  void Warn(const YamlNode& node, std::string_view cause) { diagnostics_.Warn(node.line, cause); }

  // Returns a scalar that must not be empty, as written. `what` names it in errors.
  Text Scalar(const YamlNode& node, std::string_view what);

  // Returns Scalar of each of Items.
  std::vector<Text> Scalars(const YamlNode& node, std::string_view what);

  // Returns Scalar of the named field, or an empty text if there is no such field.
  Text Field(const Fields& fields, std::string_view name);

  // Returns false if there is no such field.
  bool Flag(const Fields& fields, std::string_view name);

  // Returns a list's items. Anything else is a list of one, and null of none.
  std::span<const YamlNode> Items(const YamlNode& node) const;

  // Resolves merge keys and refuses a repeated name. Null is an empty mapping.
  Fields Mapping(const YamlNode& node, std::string_view what, Secrecy secrecy = Secrecy::kPublic);

  void RefuseUnknown(const Fields& fields, std::span<const std::string_view> valid,
                     Secrecy secrecy = Secrecy::kPublic);

 private:
  const YamlDocument& document_;
  Diagnostics& diagnostics_;
};

}  // namespace penstock
