#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "service/admin/override_storage.h"
#include "service/base/clock.h"
#include "service/base/digest.h"
#include "service/rules/overrides.h"

namespace penstock {

namespace v1 {
class KeyOverride;
}

// The overrides: stored first, then put in force. Any thread but a worker may call
// any method, and each may block.
class OverrideRegistry {
 public:
  // Returns once the overrides are in force.
  using Publish = absl::AnyInvocable<void(std::shared_ptr<const Overrides>)>;

  // What an override is for: a key, a workspace or a range of addresses.
  using Target = std::variant<Digest, std::string, Network>;

  struct Record {
    std::shared_ptr<const v1::KeyOverride> written;
    Target target;
    Override effect;
  };

  static constexpr size_t kMaxOverrides = 10'000;

  OverrideRegistry(std::unique_ptr<OverrideStorage> storage, const Clock& clock, Publish publish);

  // Publishes what is stored. Call it once, before the rest.
  absl::Status Open();

  // After an error from local storage, nothing has changed.
  absl::Status Set(const v1::KeyOverride& written);
  absl::Status Clear(std::string_view domain, const Target& target);

  // These two pass over what has expired. The first gives null for none.
  std::shared_ptr<const v1::KeyOverride> Find(std::string_view domain, const Target& target) const;
  // By domain and key.
  std::vector<Record> List() const;

  // Publishes a domain's key table, which reaches the workers together with its overrides.
  void PublishKeyTable(const std::string& domain, std::shared_ptr<const KeyTable> table);

 private:
  void OnChange(const OverrideStorage::Changes& changes);
  void PublishLocked(std::shared_ptr<Overrides> overrides)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(publish_mutex_);
  bool InForce(const Record& record) const;
  absl::Status MakeRoom(const std::string& id, OverrideStorage::Changes& changes) const;

  const Clock& clock_;
  Publish publish_;
  // Held across a write, during which OnChange takes `mutex_`.
  absl::Mutex write_mutex_;
  mutable absl::Mutex mutex_;
  std::map<std::string, Record> records_ ABSL_GUARDED_BY(mutex_);
  // Taken before `mutex_`.
  absl::Mutex publish_mutex_;
  std::shared_ptr<const Overrides> published_ ABSL_GUARDED_BY(publish_mutex_) =
      std::make_shared<Overrides>();
  // Last, because it calls OnChange until it is destroyed.
  std::unique_ptr<OverrideStorage> storage_;
};

}  // namespace penstock
