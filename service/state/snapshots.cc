#include "service/state/snapshots.h"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <string>

#include "absl/log/log.h"
#include "service/base/pacer.h"
#include "service/observe/logging/logging.h"
#include "service/state/bucket_file.h"

namespace penstock {
namespace {

constexpr int kMaxChangeFiles = 64;
constexpr size_t kWriteBytes = size_t{128} << 10;

}  // namespace

absl::Status Snapshots::Load() {
  const absl::StatusOr<SnapshotChain> chain = LoadSnapshotFiles(directory_, store_, clock_);
  if (chain.ok()) chain_ = *chain;
  const Instant now = clock_.Now();
  wall_lead_ = now.wall - now.steady;
  return chain.status();
}

absl::Status Snapshots::SaveNow(bool at_exit) {
  const Instant now = clock_.Now();
  // The next start measures the time down from the last save, and must not count a step in it.
  const bool stepped =
      std::chrono::abs(now.wall - now.steady - wall_lead_) > std::chrono::seconds(1);
  const bool has_news = stepped || store_.HasChanges();
  // Loading stays within about three times the cost of one whole file, and the changes must be
  // replaced while the disk still has room for that.
  const int64_t free_bytes = directory_.FreeBytes();
  const bool piled_up = chain_.change_files >= kMaxChangeFiles ||
                        chain_.change_bytes > 2 * chain_.base_bytes ||
                        chain_.change_bytes > free_bytes / 4;
  if ((at_exit || chain_.needs_rewrite || (has_news && piled_up)) && SaveAll(at_exit)) {
    return absl::OkStatus();
  }
  if (!has_news) {
    saved_at_ = now.wall;
    return absl::OkStatus();
  }
  const bool merge =
      piled_up && !at_exit && chain_.change_bytes < free_bytes && MarkEarlierChanges();
  return Write(Scope::kChanged, merge ? chain_.base : chain_.newest, /*paced=*/!at_exit);
}

// Returns whether a file of all buckets has replaced the others.
bool Snapshots::SaveAll(bool at_exit) {
  if (!at_exit && saves_until_retry_ > 0) {
    --saves_until_retry_;
    return false;
  }
  absl::Status status = absl::ResourceExhaustedError("the disk has no room for it");
  if (store_.stats().buckets * kLeastBucketBytes <= directory_.FreeBytes()) {
    status = Write(Scope::kAll, /*replaces_after=*/INT64_MIN, /*paced=*/!at_exit);
    // Each attempt fills the disk for a moment.
    if (IsOutOfRoom(status)) saves_until_retry_ = kMaxChangeFiles;
  }
  if (!changes_only_.exchange(!status.ok()) && !status.ok()) {
    LOG(WARNING) << "Cannot write a new file of all buckets, so only changes are saved"
                 << Field("error", status.message());
  }
  return status.ok();
}

// Marks each bucket in the files of changes as changed, so that one new file can replace them all.
bool Snapshots::MarkEarlierChanges() {
  Pacer pacer;
  const auto mark = [&](const Digest& id, Bucket&& bucket, Priority /*priority*/) {
    store_.MarkChanged(id, /*emptied=*/bucket.full_at == Micros::zero());
    pacer.Step();
  };
  return std::ranges::all_of(ListSnapshotFiles(directory_), [&](const SnapshotFile& file) {
    std::ifstream input(directory_.PathOf(file.Name()), std::ios::binary);
    return file.sequence <= chain_.base || !ReadBucketFile(input, mark).has_bad_blocks;
  });
}

absl::Status Snapshots::Write(Scope scope, int64_t replaces_after, bool paced) {
  const Instant began = clock_.Now();
  BucketFileHead head = {.saved_at = began, .buckets = store_.stats().buckets};
  head.saved_at.steady += chain_.file_clock_lead;
  Pacer pacer;
  const auto produce = [&](StateDir::Append append) {
    BucketFileWriter writer(head, began);
    for (size_t shard = 0; shard < store_.shard_count(); ++shard) {
      store_.Export(shard, scope, [&](const Digest& id, const Bucket& bucket, Priority priority) {
        writer.Add(id, bucket, priority);
      });
      if (writer.ready_bytes() >= kWriteBytes) {
        if (absl::Status status = append(writer.Take()); !status.ok()) return status;
      }
      if (paced) pacer.Step();
    }
    return append(writer.Finish());
  };
  const SnapshotFile written = {.sequence = chain_.newest + 1, .scope = scope};
  if (absl::Status status = directory_.Write(written.Name(), produce); !status.ok()) return status;

  for (size_t shard = 0; shard < store_.shard_count(); ++shard) {
    store_.MarkSaved(shard);
    if (paced) pacer.Step();
  }
  if (replaces_after < chain_.newest) {
    for (const SnapshotFile& file : ListSnapshotFiles(directory_)) {
      if (file.sequence > replaces_after && file.Name() != written.Name())
        directory_.Remove(file.Name());
    }
    chain_.change_bytes = chain_.change_files = 0;
  }
  chain_.Add(written, directory_.DiskBytes(written.Name()));
  if (scope == Scope::kAll) chain_.needs_rewrite = false;
  ++saves_;
  saved_at_ = began.wall;
  wall_lead_ = began.wall - began.steady;
  return absl::OkStatus();
}

absl::Status Snapshots::Report(absl::Status status) {
  if (!status.ok()) ++failures_;
  if (failing_ && status.ok()) LOG(INFO) << "State is being saved again";
  if (!failing_ && !status.ok()) {
    LOG(ERROR) << "Cannot save state; decisions go on, but a restart would forget recent usage"
               << Field("error", status.message());
  }
  failing_ = !status.ok();
  return status;
}

void Snapshots::Collect(MetricSink& sink) const {
  constexpr std::string_view kSaves = "penstock_state_saves_total";
  constexpr std::string_view kSavesHelp = "Attempts to save buckets to the state directory.";
  sink.Counter(kSaves, kSavesHelp, {{"result", "ok"}}, static_cast<double>(saves_));
  sink.Counter(kSaves, kSavesHelp, {{"result", "error"}}, static_cast<double>(failures_));
  sink.Counter("penstock_state_damaged_files_total", "State files found damaged at start-up.", {},
               static_cast<double>(directory_.damaged_files()));
  sink.Counter("penstock_state_dropped_records_total",
               "Saved buckets that could not be decoded at start-up.", {},
               static_cast<double>(chain_.dropped_records));
  sink.Gauge("penstock_state_changes_only",
             "1 while a new file of all buckets cannot be written, and only changes are saved.", {},
             changes_only_ ? 1 : 0);
  sink.Gauge("penstock_state_saved_timestamp_seconds", "Usage up to this Unix time is on disk.", {},
             std::chrono::duration<double>(saved_at_.load()).count());
}

}  // namespace penstock
