#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/random/random.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "service/admin/key_edit.h"
#include "service/admin/key_storage.h"
#include "service/base/clock.h"
#include "service/rules/key_table.h"

namespace penstock {

// The key tables: stored first, then put in force. Any thread but a worker may call any method, and
// each may block.
//
// A write has a random token. It stores each page that it changes as "page TOKEN NUMBER DOMAIN",
// and then erases the entries that it read for that page. If two instances change a page at once,
// both entries stay, and the page is their join. A write of several pages first stores their number
// as "count TOKEN", and none of them is in force until all are there.
class KeyRegistry {
 public:
  // Returns once the table is in force.
  using Publish =
      absl::AnyInvocable<void(const std::string& domain, std::shared_ptr<const KeyTable>)>;
  // Judges the table that a write would make.
  using Check = absl::FunctionRef<absl::Status(const KeyTable&)>;

  static constexpr size_t kMaxKeys = 10'000'000;

  KeyRegistry(std::unique_ptr<KeyStorage> storage, const Clock& clock, Publish publish);

  // Publishes what is stored. Call it once, before the rest.
  absl::Status Open();
  void AwaitStore() { storage_->AwaitStore(); }

  // Makes all of the edits or none. With `replace`, the domain keeps no other key. `check` sees the
  // edits as EditKeys leaves them. After UNAVAILABLE from a shared store they may yet take effect.
  absl::StatusOr<KeyCounts> Edit(const std::string& domain, std::span<KeyEdit> edits, bool replace,
                                 Check check);

  // Never null.
  std::shared_ptr<const KeyTable> TableOf(std::string_view domain) const;

 private:
  struct Place {
    std::string domain;
    size_t page = 0;

    friend auto operator<=>(const Place&, const Place&) = default;
  };

  // A write of several pages, for as long as its count is stored.
  struct Batch {
    size_t count = 0;
    std::set<Place> arrived;
    bool is_complete = false;
    // On the steady clock.
    Micros first_seen{};
  };

  static std::string NameOf(std::string_view token, const Place& place);

  void OnChange(const MapEntries& changed);
  void OnCount(const std::string& token, const std::optional<SharedText>& value,
               std::set<Place>& touched) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnPage(const std::string& token, const Place& place, const std::optional<SharedText>& value,
              std::set<Place>& touched) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsInForce(const std::string& token) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::shared_ptr<const KeyPage> PageAt(const Place& place) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::shared_ptr<const KeyTable> TableOfLocked(std::string_view domain) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns the erasures of what earlier writes left behind when they failed.
  MapWrites Leftovers() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns the page and name of each stored version that `edits` may replace; all, if it is empty.
  std::vector<std::pair<size_t, std::string>> VersionsInForce(const std::string& domain,
                                                              std::span<const KeyEdit> edits) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Store(const std::string& domain, const KeyTable::Pages& pages, MapWrites erasures)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(write_mutex_);

  const Clock& clock_;
  Publish publish_;
  // Held across a write, during which OnChange takes `mutex_`.
  absl::Mutex write_mutex_;
  absl::BitGen random_ ABSL_GUARDED_BY(write_mutex_);
  mutable absl::Mutex mutex_;
  // The stored versions of each page, by token.
  std::map<Place, std::map<std::string, std::shared_ptr<const KeyPage>>> versions_
      ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Batch> batches_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::shared_ptr<const KeyTable>, std::less<>> tables_
      ABSL_GUARDED_BY(mutex_);
  // Since memory was last given back. Only OnChange uses this.
  size_t pages_touched_ = 0;
  // Last, because it calls OnChange until it is destroyed.
  std::unique_ptr<KeyStorage> storage_;
};

// Gives the system the memory that a large change of keys has freed.
void ReturnFreedMemory();

}  // namespace penstock
