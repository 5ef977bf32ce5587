#include "service/admin/key_edit.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace penstock {
namespace {

// A deleted row need only outlast pages that were written at the same moment, by a clock that may
// be wrong.
constexpr Micros kDeletedRowsLast = std::chrono::days(7);

size_t PageOf(const KeyEdit& edit) { return KeyPage::NumberOf(edit.row.key); }

// `old` is what the edit may keep.
void Complete(const KeyRow& old, KeyEdit& edit) {
  if (edit.keeps_workspace) edit.row.workspace = old.workspace;
  if (edit.keeps_label) edit.row.label = old.label;
  if (edit.keeps_anchor) edit.row.anchor = old.anchor;
  if (edit.row.workspace.empty()) edit.row.workspace = edit.workspace_in_file;
}

// Edits one page after another.
class PageEditor {
 public:
  PageEditor(bool replace, Micros now) : replace_(replace), now_(now) {}

  // `edits` are those of the page, in the order of their keys. `old` may be null.
  absl::Status Edit(size_t number, const KeyPage* old, std::span<KeyEdit> edits) {
    const std::vector<KeyRow> before = old != nullptr ? old->Rows() : std::vector<KeyRow>();
    const int64_t floor = old != nullptr ? old->floor() : 0;
    stamp_ = std::max(now_.count(), floor + 1);
    for (const KeyRow& row : before) stamp_ = std::max(stamp_, row.stamp + 1);
    rows_.clear();
    differs_ = false;

    auto next = before.begin();
    for (KeyEdit& edit : edits) {
      for (; next != before.end() && next->key < edit.row.key; ++next) Keep(*next);
      if (&edit != edits.data() && (&edit - 1)->row.key == edit.row.key) {
        const KeyEdit& first = *(&edit - 1);
        Complete(first.row, edit);
        if (edit.row.SaysTheSameAs(first.row)) continue;
        return OnLine(edit.line, absl::InvalidArgumentError(absl::StrCat(
                                     "this key is also on line ", first.line, ", and differs")));
      }
      const bool is_known = next != before.end() && next->key == edit.row.key;
      Apply(is_known ? *next++ : KeyRow(), edit);
    }
    for (; next != before.end(); ++next) Keep(*next);
    if (!differs_) return absl::OkStatus();

    // A new floor stands for all the rows that a replacement deletes.
    if (replace_) {
      for (KeyRow& row : rows_) row.stamp = stamp_;
    }
    auto page = KeyPage::Decode(KeyPage::Encode(rows_, replace_ ? stamp_ : floor));
    if (page == nullptr) return absl::ResourceExhaustedError("the key table is full");
    result_.pages[number] = std::move(page);
    return absl::OkStatus();
  }

  EditedPages Finish() { return std::move(result_); }

 private:
  // For a row that no edit names.
  void Keep(const KeyRow& row) {
    if (replace_) {
      result_.counts.deleted += row.is_deleted() ? 0 : 1;
      differs_ |= !row.is_deleted();
    } else if (!row.is_deleted() || row.stamp > (now_ - kDeletedRowsLast).count()) {
      rows_.push_back(row);
    }
  }

  void Apply(const KeyRow& old, KeyEdit& edit) {
    Complete(replace_ ? KeyRow() : old, edit);
    KeyCounts& counts = result_.counts;
    if (edit.row.SaysTheSameAs(old)) {
      ++counts.unchanged;
      if (old.stamp != 0) rows_.push_back(old);
      return;
    }
    if (edit.row.is_deleted()) {
      ++counts.deleted;
    } else {
      ++(old.is_deleted() ? counts.added : counts.changed);
    }
    rows_.emplace_back(edit.row).stamp = stamp_;
    differs_ = true;
  }

  const bool replace_;
  const Micros now_;
  EditedPages result_;
  // Of the page at hand. The stamp is above all that it has.
  int64_t stamp_ = 0;
  std::vector<KeyRow> rows_;
  bool differs_ = false;
};

}  // namespace

absl::StatusOr<EditedPages> EditKeys(const KeyTable& table, std::span<KeyEdit> edits, bool replace,
                                     Micros now) {
  std::ranges::sort(edits, [](const KeyEdit& a, const KeyEdit& b) {
    if (PageOf(a) != PageOf(b)) return PageOf(a) < PageOf(b);
    return std::tie(a.row.key, a.line) < std::tie(b.row.key, b.line);
  });
  PageEditor editor(replace, now);
  for (size_t number = 0; number < KeyPage::kPages; ++number) {
    size_t count = 0;
    while (count < edits.size() && PageOf(edits[count]) == number) ++count;
    if (count == 0 && !replace) continue;
    const absl::Status status = editor.Edit(number, table.page(number).get(), edits.first(count));
    if (!status.ok()) return status;
    edits = edits.subspan(count);
  }
  return editor.Finish();
}

absl::Status OnLine(uint32_t line, const absl::Status& status) {
  if (line == 0 || status.ok()) return status;
  return {status.code(), absl::StrCat("line ", line, ": ", status.message())};
}

}  // namespace penstock
