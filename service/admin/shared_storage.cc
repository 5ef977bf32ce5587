// Keeps overrides in the shared store, and a copy of them in the state directory.

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/log/log.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/util/time_util.h"
#include "penstock/v1/admin.pb.h"
#include "service/admin/fleet_map.h"
#include "service/admin/override_storage.h"
#include "service/admin/shared_copy.h"
#include "service/base/event_loop.h"
#include "service/observe/logging/logging.h"
#include "service/upgrade/shared_overrides_v1.h"

namespace penstock {
namespace {

// How long start-up waits for a store that is silent, so that a new instance admits no banned key.
// One that has saved overrides has less to wait for.
constexpr absl::Duration kFirstAnswerWait = absl::Seconds(1);
constexpr absl::Duration kFirstAnswerWaitWithCopy = absl::Milliseconds(150);

OverrideStorage::Changes ValuesOf(const MapEntries& entries) {
  OverrideStorage::Changes changes;
  for (const auto& [key, entry] : entries) {
    std::optional<std::string>& value = changes[key];
    if (entry.value) value = entry.value->view();
  }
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

class SharedStorage final : public OverrideStorage {
 public:
  SharedStorage(RedisConfig config, const StateDir* directory, const Clock& clock)
      : config_(std::move(config)), directory_(directory), clock_(clock) {}

  absl::Status Open(OnChange on_change) override {
    absl::StatusOr<MapEntries> copy = LoadCopy();
    if (!copy.ok()) return copy.status();
    const absl::Duration wait = copy->empty() ? kFirstAnswerWait : kFirstAnswerWaitWithCopy;
    map_.emplace(
        config_, clock_,
        FleetMap::Options{
            // The name carries the version of the entries' format.
            .name = "overrides-1",
            .copy = *std::move(copy),
            .file = file_ ? &*file_ : nullptr,
            .on_change = [show = std::move(on_change)](
                             const MapEntries& changed) mutable { show(ValuesOf(changed)); },
            .read_old_format =
                [this](EventLoop& loop, FleetMap::OnRead done) {
                  return std::make_shared<SharedOverridesV1Reader>(loop, config_, std::move(done));
                }});
    const absl::Status reached = map_->AwaitFirstAnswer(wait);
    LOG_IF(WARNING, !reached.ok())
        << "Until the shared store answers, the only overrides, bans and keys in force are those "
           "that were saved here";
    return absl::OkStatus();
  }

  absl::Status Write(const Changes& changes) override {
    return map_ ? map_->Write(MapWrites(changes.begin(), changes.end()))
                : absl::FailedPreconditionError("the overrides are not loaded");
  }

 private:
  absl::StatusOr<MapEntries> LoadCopy() {
    if (directory_ == nullptr) return MapEntries();
    absl::StatusOr<MapEntries> copy = file_.emplace(*directory_).Load(FleetNameOf(config_));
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
    MarkAsCurrent(*copy, clock_);
    if (file_->SaveAll(*copy).ok()) directory_->Remove(kLocalOverridesFile);
    LOG(INFO) << "Saved overrides move to the shared store" << Field("count", std::ssize(local));
    return copy;
  }

  const RedisConfig config_;
  const StateDir* const directory_;
  const Clock& clock_;
  std::optional<SharedCopyFile> file_;
  std::optional<FleetMap> map_;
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
