#pragma once

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"

namespace penstock {

// Whether `pattern` covers all of `text`. Each `*` stands for any run of bytes.
bool MatchesWildcard(std::string_view pattern, std::string_view text);

// Patterns with ids. A search tries only those whose rarest literal part occurs
// in the text, so its cost does not grow with their number.
class Wildcards {
 public:
  // `pattern` must have a `*`.
  void Add(std::string_view pattern, uint32_t id);

  // Call it once, after the last Add.
  void BuildIndex();

  bool empty() const { return patterns_.empty(); }

  // Calls `found` with the id of each pattern that matches, in no set order.
  void Find(std::string_view text, absl::FunctionRef<void(uint32_t)> found) const;

 private:
  enum Place : uint8_t { kStart, kEnd, kMiddle, kPlaces };

  struct Pattern {
    std::string text;
    uint32_t id = 0;
  };

  // The literal parts that are looked for in one place.
  struct Parts {
    absl::flat_hash_map<std::string, absl::InlinedVector<uint32_t, 2>> patterns;
    // Distinct and ascending.
    std::vector<size_t> lengths;
    std::bitset<256> first_bytes;
  };

  std::vector<Pattern> patterns_;
  // By Place. Empty while there are so few patterns that trying all is quicker.
  std::vector<Parts> index_;
};

}  // namespace penstock
