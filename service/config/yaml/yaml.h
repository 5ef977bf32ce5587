#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace penstock {

inline constexpr int kMaxYamlDepth = 100;
// Scalars, lists and mappings as written. A listed key takes up to eight.
inline constexpr size_t kMaxYamlValues = 20'000'000;
// Aliases may repeat this many values, plus kYamlAliasRatio for each written.
inline constexpr uint64_t kYamlAliasAllowance = 1'000'000;
inline constexpr uint64_t kYamlAliasRatio = 4;

// The first document of a YAML file, at 16 bytes a value. An alias shares its
// anchor's content. Merge keys and repeated keys are kept as they were written,
// because the two rule formats resolve them differently.
class YamlDocument {
 public:
  enum class Kind : uint8_t { kPlain, kQuoted, kList, kMapping };

  // A mapping's children are its keys and values in turn.
  struct Node {
    uint32_t line = 1;
    Kind kind = Kind::kPlain;
    // Its place in the text, or among the nodes.
    uint32_t begin = 0;
    uint32_t size = 0;

    bool is_scalar() const { return kind == Kind::kPlain || kind == Kind::kQuoted; }
    bool is_list() const { return kind == Kind::kList; }
    bool is_mapping() const { return kind == Kind::kMapping; }
  };

  // An error reads "path:line: cause" and quotes nothing from the file.
  static absl::StatusOr<YamlDocument> Parse(std::string_view path, std::string_view text);

  // The root is a null scalar if the file is empty.
  const Node& root() const { return root_; }

  // Returns a scalar's text, or an empty text for any other node.
  std::string_view Text(const Node& node) const;

  // Returns a list's or a mapping's children. A scalar has none.
  std::span<const Node> Children(const Node& node) const;

  bool IsNull(const Node& node) const;
  bool IsMergeKey(const Node& node) const;

  // Returns the line at which a second document has content, or zero.
  uint32_t next_document_line() const { return next_document_line_; }

 private:
  class Builder;

  Node root_;
  std::vector<Node> nodes_;
  std::string text_;
  uint32_t next_document_line_ = 0;
};

using YamlNode = YamlDocument::Node;

}  // namespace penstock
