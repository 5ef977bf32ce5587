#include "service/config/yaml/yaml.h"

#include <yaml.h>

#include <algorithm>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/log/check.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace penstock {
namespace {

// A long scalar counts as one value for each so many bytes that an alias repeats.
constexpr size_t kBytesPerValue = 64;

// libyaml's text is unsigned and its events are C unions.
std::string_view View(const yaml_char_t* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

std::string_view ScalarText(const yaml_event_t& event) {
  return {reinterpret_cast<const char*>(event.data.scalar.value), event.data.scalar.length};
}

// Whether the scalar may be a number, a boolean or null, and not only text.
bool IsPlain(const yaml_event_t& event) {
  const std::string_view tag = View(event.data.scalar.tag);
  if (tag.empty()) return event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
  return tag == YAML_INT_TAG || tag == YAML_BOOL_TAG || tag == YAML_FLOAT_TAG ||
         tag == YAML_NULL_TAG;
}

std::string_view AnchorName(const yaml_event_t& event) {
  switch (event.type) {
    case YAML_ALIAS_EVENT:
      return View(event.data.alias.anchor);
    case YAML_SCALAR_EVENT:
      return View(event.data.scalar.anchor);
    case YAML_SEQUENCE_START_EVENT:
      return View(event.data.sequence_start.anchor);
    default:
      return View(event.data.mapping_start.anchor);
  }
}

void SetInput(yaml_parser_t& parser, std::string_view text) {
  yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(text.data()),
                               text.size());
}

uint32_t LineOf(const yaml_mark_t& mark) { return static_cast<uint32_t>(mark.line + 1); }

int64_t LineAt(std::string_view text, size_t offset) {
  return std::ranges::count(text.substr(0, offset), '\n') + 1;
}

// "line: cause".
std::string DescribeProblem(const yaml_parser_t& parser, std::string_view text) {
  const std::string_view problem = parser.problem == nullptr ? "out of memory" : parser.problem;
  if (parser.error == YAML_READER_ERROR) {
    const auto line = LineAt(text, parser.problem_offset);
    return absl::StrCat(line, ": ", problem, "; save the file as UTF-8 text");
  }
  std::string description = absl::StrCat(LineOf(parser.problem_mark), ": bad YAML: ", problem);
  if (parser.context != nullptr && parser.context_mark.line != parser.problem_mark.line) {
    absl::StrAppend(&description, " ", parser.context, " that starts on line ",
                    LineOf(parser.context_mark));
  }
  if (absl::StrContains(problem, "cannot start any token")) {
    absl::StrAppend(&description, "; indent with spaces, not tabs, and quote odd values");
  }
  if (const size_t at = text.find("\u00a0"); at != std::string_view::npos) {
    absl::StrAppend(&description, "; line ", LineAt(text, at),
                    " has a no-break space, which YAML does not take for a space");
  }
  return description;
}

}  // namespace

// Turns libyaml's events into a document, within the bounds.
class YamlDocument::Builder {
 public:
  explicit Builder(YamlDocument& document) : document_(document) {}

  // Returns the cause if the event cannot be taken.
  std::optional<std::string> Take(const yaml_event_t& event) {
    switch (event.type) {
      case YAML_SCALAR_EVENT:
        AddScalar(event);
        break;
      case YAML_SEQUENCE_START_EVENT:
        Open(event, Kind::kList);
        break;
      case YAML_MAPPING_START_EVENT:
        Open(event, Kind::kMapping);
        break;
      case YAML_SEQUENCE_END_EVENT:
      case YAML_MAPPING_END_EVENT:
        Close();
        break;
      case YAML_ALIAS_EVENT:
        if (!AddAlias(event)) {
          return "this alias has no anchor that ends before it; quote a value that starts with *";
        }
        break;
      default:
        break;
    }
    return BrokenBound();
  }

 private:
  // A node, with its size and depth once its aliases are expanded.
  struct Value {
    Node node;
    uint64_t weight = 1;
    size_t height = 0;
  };

  struct Collection {
    Value value;
    size_t first_child = 0;
    std::string anchor;
  };

  std::optional<std::string> BrokenBound() const {
    if (depth_ > kMaxYamlDepth) return absl::StrCat("nested more than ", kMaxYamlDepth, " deep");
    if (written_ > kMaxYamlValues) return absl::StrCat("more than ", kMaxYamlValues, " values");
    const uint64_t allowed = kYamlAliasAllowance + (kYamlAliasRatio * written_);
    if (repeated_ > allowed) return absl::StrCat("aliases expand to over ", allowed, " values");
    return std::nullopt;
  }

  void AddScalar(const yaml_event_t& event) {
    const std::string_view text = ScalarText(event);
    const Node node = {.line = LineOf(event.start_mark),
                       .kind = IsPlain(event) ? Kind::kPlain : Kind::kQuoted,
                       .begin = static_cast<uint32_t>(document_.text_.size()),
                       .size = static_cast<uint32_t>(text.size())};
    document_.text_.append(text);
    Add({.node = node, .weight = 1 + (text.size() / kBytesPerValue)}, AnchorName(event));
  }

  bool AddAlias(const yaml_event_t& event) {
    const auto anchor = anchors_.find(AnchorName(event));
    if (anchor == anchors_.end()) return false;
    Value value = anchor->second;
    value.node.line = LineOf(event.start_mark);
    repeated_ += value.weight;
    depth_ = std::max(depth_, open_.size() + value.height);
    Add(value, "");
    return true;
  }

  void Open(const yaml_event_t& event, Kind kind) {
    open_.push_back(
        {.value = {.node = {.line = LineOf(event.start_mark), .kind = kind}, .height = 1},
         .first_child = pending_.size(),
         .anchor = std::string(AnchorName(event))});
    depth_ = std::max(depth_, open_.size());
  }

  void Close() {
    Collection closed = std::move(open_.back());
    open_.pop_back();
    const auto children = std::span(pending_).subspan(closed.first_child);
    closed.value.node.begin = static_cast<uint32_t>(document_.nodes_.size());
    closed.value.node.size = static_cast<uint32_t>(children.size());
    document_.nodes_.insert(document_.nodes_.end(), children.begin(), children.end());
    pending_.resize(closed.first_child);
    Add(closed.value, closed.anchor);
  }

  void Add(const Value& value, std::string_view anchor) {
    ++written_;
    if (!anchor.empty()) anchors_[anchor] = value;
    if (open_.empty()) {
      document_.root_ = value.node;
      return;
    }
    pending_.push_back(value.node);
    Value& parent = open_.back().value;
    parent.weight += value.weight;
    parent.height = std::max(parent.height, value.height + 1);
  }

  YamlDocument& document_;
  std::vector<Collection> open_;
  // The children so far of every open collection.
  std::vector<Node> pending_;
  absl::flat_hash_map<std::string, Value> anchors_;
  uint64_t written_ = 0;
  uint64_t repeated_ = 0;
  size_t depth_ = 0;
};

absl::StatusOr<YamlDocument> YamlDocument::Parse(std::string_view path, std::string_view text) {
  YamlDocument document;
  if (text.empty()) return document;
  document.text_.reserve(text.size());
  Builder builder(document);

  yaml_parser_t parser;
  CHECK(yaml_parser_initialize(&parser));
  const absl::Cleanup delete_parser = [&parser] { yaml_parser_delete(&parser); };
  SetInput(parser, text);

  bool ended = false;
  while (true) {
    yaml_event_t event;
    if (yaml_parser_parse(&parser, &event) == 0) {
      if (ended) break;
      return absl::InvalidArgumentError(absl::StrCat(path, ":", DescribeProblem(parser, text)));
    }
    const absl::Cleanup delete_event = [&event] { yaml_event_delete(&event); };
    if (event.type == YAML_STREAM_END_EVENT) return document;
    if (event.type == YAML_DOCUMENT_END_EVENT) {
      ended = true;
    } else if (ended) {
      const bool empty = event.type == YAML_SCALAR_EVENT && ScalarText(event).empty();
      if (event.type == YAML_DOCUMENT_START_EVENT || empty) continue;
      document.next_document_line_ = LineOf(event.start_mark);
      return document;
    } else if (const std::optional<std::string> cause = builder.Take(event)) {
      return absl::InvalidArgumentError(
          absl::StrCat(path, ":", LineOf(event.start_mark), ": ", *cause));
    }
  }
  document.next_document_line_ = LineOf(parser.problem_mark);
  return document;
}

std::string_view YamlDocument::Text(const Node& node) const {
  if (!node.is_scalar()) return {};
  return std::string_view(text_).substr(node.begin, node.size);
}

std::span<const YamlNode> YamlDocument::Children(const Node& node) const {
  if (node.is_scalar()) return {};
  return std::span(nodes_).subspan(node.begin, node.size);
}

bool YamlDocument::IsNull(const Node& node) const {
  const std::string_view text = Text(node);
  return node.kind == Kind::kPlain &&
         (text.empty() || text == "~" || text == "null" || text == "Null" || text == "NULL");
}

bool YamlDocument::IsMergeKey(const Node& node) const {
  return node.kind == Kind::kPlain && Text(node) == "<<";
}

}  // namespace penstock
