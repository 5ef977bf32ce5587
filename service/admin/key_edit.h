#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "service/base/time.h"
#include "service/rules/key_table.h"

namespace penstock {

// One key to set, or to delete if its row has no plan.
struct KeyEdit {
  KeyRow row;
  // The key's workspace in the policy, which a row with an anchor takes if it has none.
  std::string_view workspace_in_file;
  // Its line in an imported file, or zero.
  uint32_t line = 0;
  // What the edit leaves as the table has it.
  bool keeps_workspace = false;
  bool keeps_label = false;
  bool keeps_anchor = false;
};

struct KeyCounts {
  size_t added = 0;
  size_t changed = 0;
  size_t unchanged = 0;
  size_t deleted = 0;
};

struct EditedPages {
  // Only those that differ.
  KeyTable::Pages pages;
  KeyCounts counts;
};

// Returns the pages that `edits` make of `table`. With `replace`, the table keeps nothing else.
// It reorders the edits, and fills in what they keep. Fails if two edits of one key differ.
absl::StatusOr<EditedPages> EditKeys(const KeyTable& table, std::span<KeyEdit> edits, bool replace,
                                     Micros now);

// Returns `status`, with the line before its message unless that is zero.
absl::Status OnLine(uint32_t line, const absl::Status& status);

}  // namespace penstock
