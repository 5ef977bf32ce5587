#include "service/admin/key_storage.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/log/log.h"
#include "service/admin/fleet_map.h"
#include "service/admin/shared_copy.h"
#include "service/rules/key_page.h"

namespace penstock {
namespace {

constexpr SharedCopyFile::Kind kFile = {
    .file_name = "keys", .content = "pages of the key table", .is_binary = true};

// Room for 100 domains, and for an import to each while its old pages are still there.
constexpr size_t kMaxEntries = 200 * KeyPage::kPages;
// No call waits for this map, and its replies are larger than a decision's.
constexpr Micros kLeastTimeout = std::chrono::seconds(2);
// The overrides have given a silent store its time already.
constexpr absl::Duration kFirstAnswerWait = absl::Milliseconds(150);

class LocalStorage final : public KeyStorage {
 public:
  LocalStorage(const StateDir* directory, const Clock& clock) : clock_(clock) {
    if (directory != nullptr) file_.emplace(*directory, kFile);
  }

  absl::Status Open(OnChange on_change) override {
    absl::StatusOr<MapEntries> saved = file_ ? file_->Load(/*fleet=*/std::nullopt) : MapEntries();
    if (!saved.ok()) return saved.status();
    entries_ = *std::move(saved);
    std::erase_if(entries_, [](const auto& entry) { return !entry.second.value; });
    on_change_ = std::move(on_change);
    on_change_(entries_);
    return absl::OkStatus();
  }

  absl::Status Write(MapWrites writes) override {
    if (writes.empty()) return absl::OkStatus();
    MapEntries changed;
    MapEntries before;
    for (auto& [key, value] : writes) {
      if (const auto old = entries_.find(key); old != entries_.end()) before.insert(*old);
      before.try_emplace(key);
      changed[key] = {.stamp = std::max<int64_t>(clock_.Now().wall.count(), 1),
                      .value = std::move(value)};
    }
    Apply(changed);
    if (const absl::Status saved = file_ ? file_->Save(changed, entries_) : absl::OkStatus();
        !saved.ok()) {
      Apply(before);
      return absl::UnavailableError(saved.message());
    }
    on_change_(changed);
    return absl::OkStatus();
  }

 private:
  void Apply(const MapEntries& changed) {
    for (const auto& [key, entry] : changed) {
      entries_.erase(key);
      if (entry.value) entries_.emplace(key, entry);
    }
  }

  const Clock& clock_;
  std::optional<SharedCopyFile> file_;
  OnChange on_change_;
  // Without erasures, which only a fleet needs.
  MapEntries entries_;
};

class SharedStorage final : public KeyStorage {
 public:
  SharedStorage(RedisConfig config, const StateDir* directory, const Clock& clock)
      : config_(std::move(config)), clock_(clock) {
    config_.timeout = std::max(config_.timeout, kLeastTimeout);
    if (directory != nullptr) file_.emplace(*directory, kFile);
  }

  absl::Status Open(OnChange on_change) override {
    absl::StatusOr<MapEntries> copy = file_ ? file_->Load(FleetNameOf(config_)) : MapEntries();
    if (!copy.ok()) return copy.status();
    if (file_ && file_->was_alone()) {
      MarkAsCurrent(*copy, clock_);
      // If this fails, the next start moves them again, which changes nothing.
      file_->SaveAll(*copy).IgnoreError();
      LOG(INFO) << "The saved key table moves to the shared store";
    }
    // The name carries the version of the entries' format.
    map_.emplace(config_, clock_,
                 FleetMap::Options{.name = "keys-1",
                                   .max_entries = kMaxEntries,
                                   .copy = *std::move(copy),
                                   .file = file_ ? &*file_ : nullptr,
                                   .on_change = std::move(on_change)});
    return absl::OkStatus();
  }

  void AwaitStore() override {
    if (map_) map_->AwaitFirstAnswer(kFirstAnswerWait).IgnoreError();
  }

  absl::Status Write(MapWrites writes) override {
    return map_ ? map_->Write(std::move(writes))
                : absl::FailedPreconditionError("the key table is not loaded");
  }

 private:
  RedisConfig config_;
  const Clock& clock_;
  std::optional<SharedCopyFile> file_;
  std::optional<FleetMap> map_;
};

}  // namespace

std::unique_ptr<KeyStorage> LocalKeyStorage(const StateDir* directory, const Clock& clock) {
  return std::make_unique<LocalStorage>(directory, clock);
}

std::unique_ptr<KeyStorage> SharedKeyStorage(RedisConfig config, const StateDir* directory,
                                             const Clock& clock) {
  return std::make_unique<SharedStorage>(std::move(config), directory, clock);
}

}  // namespace penstock
