// Keeps overrides in the shared store, and a copy of them in the state directory.

#include <algorithm>
#include <optional>
#include <thread>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/util/time_util.h"
#include "penstock/v1/admin.pb.h"
#include "service/admin/override_storage.h"
#include "service/admin/shared_copy.h"
#include "service/base/event_loop.h"
#include "service/observe/logging/logging.h"
#include "service/store/redis/shared_map.h"
#include "service/upgrade/shared_overrides_v1.h"

namespace penstock {
namespace {

// How long start-up waits for a store that is silent, so that a new instance admits no banned key.
// One that has saved overrides has less to wait for.
constexpr absl::Duration kFirstAnswerWait = absl::Seconds(1);
constexpr absl::Duration kFirstAnswerWaitWithCopy = absl::Milliseconds(150);

OverrideStorage::Changes ValuesOf(const MapEntries& entries) {
  OverrideStorage::Changes changes;
  for (const auto& [key, entry] : entries) changes.emplace_hint(changes.end(), key, entry.value);
  return changes;
}

// An override that was set without a store is stamped with the time that it was set. So it does
// not undo what the fleet has done to its key since.
int64_t StampOf(std::string_view stored) {
  using google::protobuf::util::TimeUtil;
  v1::KeyOverride written;
  google::protobuf::json::JsonStringToMessage(stored, &written, {.ignore_unknown_fields = true})
      .IgnoreError();
  constexpr int64_t kYear2200 = 7'258'118'400'000'000;
  return std::clamp<int64_t>(TimeUtil::TimestampToMicroseconds(written.set_at()), 1, kYear2200);
}

// The map has a thread of its own, because showing a change waits for the workers and the disk.
class SharedStorage final : public OverrideStorage {
 public:
  SharedStorage(RedisConfig config, const StateDir* directory, const Clock& clock)
      : config_(std::move(config)),
        directory_(directory),
        clock_(clock),
        thread_([this] { loop_.Run(); }) {}

  ~SharedStorage() override {
    loop_.Post([this] {
      old_format_.reset();
      map_.reset();
    });
    loop_.Stop();
    thread_.join();
  }

  absl::Status Open(OnChange on_change) override {
    absl::StatusOr<MapEntries> copy = LoadCopy();
    if (!copy.ok()) return copy.status();
    on_change_ = std::move(on_change);
    on_change_(ValuesOf(*copy));
    const absl::Duration wait = copy->empty() ? kFirstAnswerWait : kFirstAnswerWaitWithCopy;
    absl::Status reached;
    loop_.PostAndWait([&] {
      // The name carries the version of the entries' format.
      map_.emplace(loop_, config_, "overrides-1", clock_, *std::move(copy),
                   SharedMap::Callbacks{
                       .on_change = [this](const MapEntries& changed) { OnMapChange(changed); },
                       .on_sync = [this](const absl::Status& status) { OnSync(status); }});
    });
    first_answer_.WaitForNotificationWithTimeout(wait);
    loop_.PostAndWait([&] { reached = status_; });
    LOG_IF(WARNING, !reached.ok())
        << "Until the shared store answers, the only overrides and bans in force are those that "
           "were saved here";
    return absl::OkStatus();
  }

  absl::Status Write(const Changes& changes) override {
    first_answer_.WaitForNotificationWithTimeout(kFirstAnswerWait +
                                                 absl::FromChrono(config_.timeout));
    for (const auto& [key, value] : changes) {
      if (absl::Status status = WriteOne(key, value); !status.ok()) return status;
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<MapEntries> LoadCopy() {
    if (directory_ == nullptr) return MapEntries();
    absl::StatusOr<MapEntries> copy =
        file_.emplace(*directory_).Load(absl::StrCat(config_.database, "/", config_.prefix));
    if (!copy.ok()) return copy;

    // The overrides of a run without a store join the copy, from which the store gets them.
    Changes local;
    absl::Status opened =
        LocalOverrideStorage(directory_)->Open([&local](const Changes& all) { local = all; });
    if (!opened.ok()) return opened;
    if (local.empty()) return copy;
    for (const auto& [key, value] : local) {
      const int64_t stamp = StampOf(value.value_or(""));
      if (MapEntry& entry = (*copy)[key]; entry.stamp < stamp) entry = {stamp, value};
    }
    // A copy is as old as its newest entry, and this one must not pass for out of date.
    (*copy)["moved"] = {.stamp = clock_.Now().wall.count()};
    if (file_->SaveAll(*copy).ok()) directory_->Remove(kLocalOverridesFile);
    LOG(INFO) << "Saved overrides move to the shared store" << Field("count", std::ssize(local));
    return copy;
  }

  void OnMapChange(const MapEntries& changed) {
    on_change_(ValuesOf(changed));
    const absl::Status saved = file_ ? file_->Save(changed, map_->entries()) : absl::OkStatus();
    LOG_IF_EVERY_N_SEC(WARNING, !saved.ok(), 60)
        << "The copy of the overrides was not saved" << Field("error", saved.message());
  }

  // Writes wait for the import, so that each is stamped above whatever it replaces.
  void OnSync(const absl::Status& status) {
    if (imported_) return old_format_.reset();
    if (!status.ok()) return SetStatus(status);
    if (old_format_) return;
    old_format_.emplace(loop_, config_, [this](const MapEntries& entries) {
      map_->Import(entries);
      imported_ = true;
      SetStatus(absl::OkStatus());
    });
  }

  void SetStatus(absl::Status status) {
    status_ = std::move(status);
    if (!first_answer_.HasBeenNotified()) first_answer_.Notify();
  }

  absl::Status WriteOne(const std::string& key, const std::optional<std::string>& value) {
    absl::Status result;
    absl::Notification finished;
    const auto done = [&](absl::Status status) {
      result = std::move(status);
      finished.Notify();
    };
    loop_.Post([&] { imported_ ? map_->Write(key, value, done) : done(status_); });
    finished.WaitForNotification();
    return result;
  }

  const RedisConfig config_;
  const StateDir* const directory_;
  const Clock& clock_;
  OnChange on_change_;
  absl::Notification first_answer_;
  EventLoop loop_;

  // Once the map exists, these belong to the loop.
  std::optional<SharedCopyFile> file_;
  std::optional<SharedMap> map_;
  std::optional<SharedOverridesV1Reader> old_format_;
  bool imported_ = false;
  // Why the import has not happened.
  absl::Status status_ = absl::UnavailableError("the shared store has not answered yet");

  std::thread thread_;
};

}  // namespace

std::unique_ptr<OverrideStorage> SharedOverrideStorage(RedisConfig config,
                                                       const StateDir* directory,
                                                       const Clock& clock) {
  return std::make_unique<SharedStorage>(std::move(config), directory, clock);
}

absl::Status KeepSharedOverridesLocally(const StateDir& directory) {
  SharedCopyFile file(directory);
  const absl::StatusOr<MapEntries> copy = file.Load(/*fleet=*/std::nullopt);
  if (!copy.ok() || copy->empty()) return copy.status();
  const std::unique_ptr<OverrideStorage> local = LocalOverrideStorage(&directory);
  absl::Status status = local->Open([](const OverrideStorage::Changes& /*all*/) {});
  if (status.ok()) status = local->Write(ValuesOf(*copy));
  if (status.ok()) file.Remove();
  return status;
}

}  // namespace penstock
