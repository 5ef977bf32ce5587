#include "service/admin/fleet_map.h"

#include <utility>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "service/observe/logging/logging.h"

namespace penstock {
namespace {

// How long a write waits for a map that has only just started.
constexpr absl::Duration kStartWait = absl::Seconds(1);
// A million keys take about a second.
constexpr absl::Duration kLongestFirstRead = absl::Seconds(30);

}  // namespace

FleetMap::FleetMap(RedisConfig config, const Clock& clock, Options options)
    : options_(std::move(options)),
      timeout_(absl::FromChrono(config.timeout)),
      thread_([this] { loop_.Run(); }) {
  options_.on_change(options_.copy);
  loop_.PostAndWait([&] {
    map_.emplace(
        loop_, std::move(config), options_.name, clock, std::move(options_.copy),
        SharedMap::Callbacks{.on_change = [this](const MapEntries& changed) { OnChange(changed); },
                             .on_sync = [this](const absl::Status& status) { OnSync(status); }},
        options_.max_entries);
  });
}

FleetMap::~FleetMap() {
  loop_.Post([this] {
    old_format_.reset();
    map_.reset();
  });
  loop_.Stop();
  thread_.join();
}

absl::Status FleetMap::AwaitFirstAnswer(absl::Duration wait) {
  const absl::Time deadline = absl::Now() + kLongestFirstRead;
  absl::Status status;
  for (bool is_reading = true; is_reading;) {
    const bool has_ended = first_answer_.WaitForNotificationWithTimeout(wait);
    loop_.PostAndWait([&] {
      status = status_;
      is_reading = !has_ended && map_->is_catching_up() && absl::Now() < deadline;
    });
  }
  return status;
}

absl::Status FleetMap::Write(MapWrites writes) {
  first_answer_.WaitForNotificationWithTimeout(kStartWait + timeout_);
  absl::Status result;
  absl::Notification finished;
  const auto done = [&](absl::Status status) {
    result = std::move(status);
    finished.Notify();
  };
  loop_.Post([&] { status_.ok() ? map_->Write(std::move(writes), done) : done(status_); });
  finished.WaitForNotification();
  return result;
}

void FleetMap::OnChange(const MapEntries& changed) {
  options_.on_change(changed);
  if (options_.file == nullptr) return;
  const absl::Status saved = options_.file->Save(changed, map_->entries());
  LOG_IF_EVERY_N_SEC(WARNING, !saved.ok(), 60)
      << "The copy of the overrides or keys was not saved" << Field("error", saved.message());
}

// Writes wait for the old format's entries, so that each is stamped above whatever it replaces.
void FleetMap::OnSync(const absl::Status& status) {
  if (status_.ok()) return old_format_.reset();
  if (!status.ok() || !options_.read_old_format) return SetStatus(status);
  if (old_format_) return;
  old_format_ = options_.read_old_format(loop_, [this](const MapEntries& entries) {
    map_->Import(entries);
    SetStatus(absl::OkStatus());
  });
}

void FleetMap::SetStatus(absl::Status status) {
  status_ = std::move(status);
  if (!first_answer_.HasBeenNotified()) first_answer_.Notify();
}

std::string FleetNameOf(const RedisConfig& config) {
  return absl::StrCat(config.database, "/", config.prefix);
}

void MarkAsCurrent(MapEntries& copy, const Clock& clock) {
  copy["moved"] = {.stamp = clock.Now().wall.count()};
}

}  // namespace penstock
