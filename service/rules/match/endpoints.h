#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "service/rules/match/wildcards.h"

namespace penstock {

// An HTTP method, in upper case.
absl::StatusOr<std::string> ParseMethod(std::string_view text);

// An `endpoint` condition, such as "GET /v1/links/{id}" or "/v1/admin/*".
struct EndpointTemplate {
  // The method in upper case, or empty for any method.
  std::string method;
  // The normalised segments, with `*` for whatever varies.
  std::vector<std::string> segments;
  // Whether it also covers every path below.
  bool open_ended = false;
  // See PlainRoute.
  bool ends_in_braces = false;

  static absl::StatusOr<EndpointTemplate> Parse(std::string_view text, bool ignore_case);

  // Returns a text that is the same for all spellings of the template. Bucket ids depend on it.
  std::string Canonical() const;

  // Returns what Canonical returned in the first release.
  std::string ReleasedCanonical() const;
};

// A tree of templates, searched in time that depends on the path alone.
class EndpointIndex {
 public:
  void Add(const EndpointTemplate& endpoint, uint32_t id);

  // Call it once, after the last Add.
  void BuildIndex();

  // Appends the ids of the templates that match, the most specific first. `path`
  // must be normal. Servers answer HEAD with the code for GET, so GET covers it.
  void Find(std::string_view method, std::string_view path, std::vector<uint32_t>& ids) const;

 private:
  struct Ending {
    std::string method;
    uint32_t id = 0;
  };

  using Endings = absl::InlinedVector<Ending, 1>;

  // Children are places in `nodes_`, where zero is the root and so means none.
  struct Node {
    absl::flat_hash_map<std::string, uint32_t> literal;
    absl::flat_hash_map<std::string, uint32_t> partial;
    Wildcards partial_index;
    uint32_t any = 0;
    Endings closed;
    Endings open;
  };

  void Search(const Node& node, std::string_view method, std::string_view rest,
              std::vector<uint32_t>& ids) const;

  std::vector<Node> nodes_ = std::vector<Node>(1);
};

}  // namespace penstock
