#include "service/state/snapshots.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <fstream>
#include <utility>
#include <vector>

#include "absl/log/log.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "service/base/pacer.h"
#include "service/observe/logging/logging.h"
#include "service/upgrade/bucket_file_v1.h"

namespace penstock {
namespace {

using Scope = MemoryStore::Scope;

constexpr std::string_view kPrefix = "buckets-";
constexpr std::string_view kAllSuffix = ".all";
constexpr std::string_view kChangesSuffix = ".changes";
constexpr int kMaxChangeFiles = 64;
constexpr size_t kWriteBytes = size_t{128} << 10;
constexpr int64_t kLeastBucketBytes = 25;
// Restored together, these overlap their cache misses.
constexpr size_t kRestoredAtOnce = 32;

struct SavedFile {
  std::string name;
  int64_t sequence = 0;
  Scope scope = Scope::kAll;
  absl::StatusOr<BucketFileHead> head = absl::UnknownError("not read");
};

std::string NameOf(int64_t sequence, Scope scope) {
  return absl::StrCat(kPrefix, absl::Dec(sequence, absl::kZeroPad12),
                      scope == Scope::kAll ? kAllSuffix : kChangesSuffix);
}

// Returns the bucket files, oldest first and without their heads.
std::vector<SavedFile> SavedFiles(const StateDir& directory) {
  std::vector<SavedFile> files;
  for (const std::string& name : directory.List()) {
    std::string_view rest = name;
    SavedFile file = {.name = name};
    if (absl::ConsumeSuffix(&rest, kChangesSuffix)) {
      file.scope = Scope::kChanged;
    } else if (!absl::ConsumeSuffix(&rest, kAllSuffix)) {
      continue;
    }
    if (absl::ConsumePrefix(&rest, kPrefix) && absl::SimpleAtoi(rest, &file.sequence)) {
      files.push_back(std::move(file));
    }
  }
  return files;
}

// Returns the newest readable file of all buckets and the files after it, with their heads. A crash
// can leave earlier files, which that one has replaced.
absl::StatusOr<std::vector<SavedFile>> FilesToLoad(const StateDir& directory) {
  std::vector<SavedFile> files;
  for (SavedFile& file : SavedFiles(directory)) {
    const std::string path = directory.PathOf(file.name);
    std::ifstream input(path, std::ios::binary);
    if (!input) return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", path));
    file.head = ReadBucketFileHead(input);
    if (absl::IsFailedPrecondition(file.head.status())) {
      return absl::FailedPreconditionError(
          absl::StrCat("cannot load ", path, ": ", file.head.status().message()));
    }
    if (file.head.ok() && file.scope == Scope::kAll) files.clear();
    files.push_back(std::move(file));
  }
  return files;
}

// Returns about how many buckets `files` hold. A head that claims more than they can is ignored.
int64_t CountBuckets(const StateDir& directory, const std::vector<SavedFile>& files) {
  int64_t bytes = 0;
  int64_t claimed = 0;
  for (const SavedFile& file : files) {
    bytes += directory.DiskBytes(file.name);
    if (file.head.ok()) claimed = file.head->buckets;
  }
  constexpr int64_t kUsualBucketBytes = 36;
  return claimed > 0 ? std::min(claimed, bytes / kLeastBucketBytes) : bytes / kUsualBucketBytes;
}

}  // namespace

absl::Status Snapshots::Load() {
  const absl::StatusOr<std::vector<SavedFile>> files = FilesToLoad(directory_);
  if (!files.ok()) return files.status();
  const auto last = std::find_if(files->rbegin(), files->rend(),
                                 [](const SavedFile& file) { return file.head.ok(); });
  if (last != files->rend()) TakeOverClock(last->head->saved_at);
  store_.Reserve(CountBuckets(directory_, *files));

  const Instant now = clock_.Now();
  std::vector<MemoryStore::SavedBucket> batch;
  const auto restore = [&](const Digest& id, Bucket&& bucket, Priority priority) {
    CarryOver(bucket, file_clock_lead_, now);
    batch.push_back({id, std::move(bucket), priority});
    if (batch.size() < kRestoredAtOnce) return;
    store_.Restore(batch);
    batch.clear();
  };
  needs_rewrite_ = files->empty();
  ShapesV1 shapes;
  for (const SavedFile& file : *files) {
    std::ifstream input(directory_.PathOf(file.name), std::ios::binary);
    const bool is_v1 = file.head.ok() && file.head->version == 1;
    const BucketFileDamage damage =
        is_v1 ? BucketFileDamage{.any = !ReadBucketFileV1(input, shapes, restore).ok()}
              : ReadBucketFile(input, restore);
    NoteLoaded(file.name, damage);
    needs_rewrite_ |= is_v1 || damage.any || damage.dropped_records > 0;
    sequence_ = file.sequence;
    if (file.scope == Scope::kAll || needs_rewrite_) {
      base_sequence_ = sequence_;
      base_bytes_ += std::exchange(change_bytes_, 0) + directory_.DiskBytes(file.name);
      change_files_ = 0;
    } else {
      change_bytes_ += directory_.DiskBytes(file.name);
      ++change_files_;
    }
  }
  store_.Restore(batch);
  wall_lead_ = now.wall - now.steady;
  return absl::OkStatus();
}

void Snapshots::TakeOverClock(Instant last_saved_at) {
  const Instant now = clock_.Now();
  file_clock_lead_ = FileClockLead(last_saved_at, now);
  // A wall clock that was put back meanwhile is behind the last save.
  const Micros down = now.wall - last_saved_at.wall;
  if (last_saved_at.recent_step > Micros::zero() && down >= Micros::zero() &&
      down < StepDetector::kDoubtFor) {
    clock_.DoubtEarlierStep(last_saved_at.recent_step);
  }
}

void Snapshots::NoteLoaded(const std::string& name, const BucketFileDamage& damage) {
  if (damage.any) directory_.ReportDamage(name, "the buckets in its damaged blocks");
  if (damage.dropped_records == 0) return;
  dropped_records_ += damage.dropped_records;
  LOG(ERROR) << "Saved buckets cannot be decoded, and are forgotten"
             << Field("file", directory_.PathOf(name)) << Field("buckets", damage.dropped_records);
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
  const bool piled_up = change_files_ >= kMaxChangeFiles || change_bytes_ > 2 * base_bytes_ ||
                        change_bytes_ > free_bytes / 4;
  if ((at_exit || needs_rewrite_ || (has_news && piled_up)) && SaveAll(at_exit)) {
    return absl::OkStatus();
  }
  if (!has_news) {
    saved_at_ = now.wall;
    return absl::OkStatus();
  }
  const bool merge = piled_up && !at_exit && change_bytes_ < free_bytes && MarkEarlierChanges();
  return Write(Scope::kChanged, merge ? base_sequence_ : sequence_, /*paced=*/!at_exit);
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
  return std::ranges::all_of(SavedFiles(directory_), [&](const SavedFile& file) {
    std::ifstream input(directory_.PathOf(file.name), std::ios::binary);
    return file.sequence <= base_sequence_ || !ReadBucketFile(input, mark).any;
  });
}

absl::Status Snapshots::Write(Scope scope, int64_t replaces_after, bool paced) {
  const Instant began = clock_.Now();
  BucketFileHead head = {.saved_at = began, .buckets = store_.stats().buckets};
  head.saved_at.steady += file_clock_lead_;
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
  const std::string name = NameOf(sequence_ + 1, scope);
  if (absl::Status status = directory_.Write(name, produce); !status.ok()) return status;

  for (size_t shard = 0; shard < store_.shard_count(); ++shard) {
    store_.MarkSaved(shard);
    if (paced) pacer.Step();
  }
  if (replaces_after < sequence_) {
    for (const SavedFile& file : SavedFiles(directory_)) {
      if (file.sequence > replaces_after && file.name != name) directory_.Remove(file.name);
    }
    change_bytes_ = change_files_ = 0;
  }
  ++sequence_;
  ++saves_;
  saved_at_ = began.wall;
  wall_lead_ = began.wall - began.steady;
  if (scope == Scope::kAll) {
    base_sequence_ = sequence_;
    base_bytes_ = directory_.DiskBytes(name);
    needs_rewrite_ = false;
  } else {
    change_bytes_ += directory_.DiskBytes(name);
    ++change_files_;
  }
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
               static_cast<double>(dropped_records_));
  sink.Gauge("penstock_state_changes_only",
             "1 while a new file of all buckets cannot be written, and only changes are saved.", {},
             changes_only_ ? 1 : 0);
  sink.Gauge("penstock_state_saved_timestamp_seconds", "Usage up to this Unix time is on disk.", {},
             std::chrono::duration<double>(saved_at_.load()).count());
}

}  // namespace penstock
