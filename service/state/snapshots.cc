#include "service/state/snapshots.h"

#include <cerrno>
#include <fstream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/log/log.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "service/base/pacer.h"
#include "service/state/bucket_file.h"
#include "service/telemetry/logging.h"

namespace penstock {
namespace {

using Scope = MemoryStore::Scope;

constexpr std::string_view kPrefix = "buckets-";
constexpr std::string_view kAllSuffix = ".all";
constexpr std::string_view kChangesSuffix = ".changes";
constexpr int kMaxChangeFiles = 64;
constexpr size_t kWriteBytes = size_t{128} << 10;

struct SavedFile {
  std::string name;
  int64_t sequence = 0;
  Scope scope = Scope::kAll;
};

std::string NameOf(int64_t sequence, Scope scope) {
  return absl::StrCat(kPrefix, absl::Dec(sequence, absl::kZeroPad12),
                      scope == Scope::kAll ? kAllSuffix : kChangesSuffix);
}

// Oldest first.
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

absl::StatusOr<Instant> Read(const std::string& path,
                             absl::FunctionRef<void(const Digest&, Bucket&&)> visit) {
  std::ifstream input(path, std::ios::binary);
  if (!input) return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", path));
  const absl::StatusOr<Instant> saved_at = ReadBucketFile(input, visit);
  if (saved_at.ok()) return saved_at;
  return absl::Status(saved_at.status().code(),
                      absl::StrCat("cannot load ", path, ": ", saved_at.status().message()));
}

}  // namespace

absl::Status Snapshots::Load() {
  std::vector<std::string> sound;
  Instant saved_at;
  for (const SavedFile& file : SavedFiles(directory_)) {
    sequence_ = file.sequence;
    std::string path = directory_.PathOf(file.name);
    const absl::StatusOr<Instant> checked = Read(path, [](const Digest&, Bucket&&) {});
    if (checked.ok()) {
      // A crash can leave the files that a whole one has replaced.
      if (file.scope == Scope::kAll) sound.clear();
      sound.push_back(std::move(path));
      // One process wrote them all, so the last tells its clocks best.
      saved_at = *checked;
      continue;
    }
    if (!absl::IsDataLoss(checked.status())) return checked.status();
    directory_.ReportDamage(file.name, "all of its buckets");
    directory_.Remove(file.name);
  }

  const Instant now = clock_.Now();
  for (const std::string& path : sound) {
    const absl::StatusOr<Instant> loaded = Read(path, [&](const Digest& id, Bucket&& bucket) {
      store_.Put(id, CarryOver(std::move(bucket), saved_at, now));
    });
    if (!loaded.ok()) return loaded.status();
  }
  return absl::OkStatus();
}

absl::Status Snapshots::Save() {
  // Loading stays within about three times the cost of one whole file.
  const bool piled_up = change_files_ >= kMaxChangeFiles || change_bytes_ > 2 * base_bytes_;
  if (has_base_ && !store_.HasChanges()) {
    saved_at_ = clock_.Now().wall;
    return absl::OkStatus();
  }
  return Report(Write(has_base_ && !piled_up ? Scope::kChanged : Scope::kAll, /*paced=*/true));
}

absl::Status Snapshots::SaveAtExit() { return Report(Write(Scope::kAll, /*paced=*/false)); }

absl::Status Snapshots::Write(Scope scope, bool paced) {
  const Instant began = clock_.Now();
  int64_t bytes = 0;
  const auto produce = [&](StateDir::Append append) {
    const auto emit = [&](const std::string& piece) {
      bytes += std::ssize(piece);
      return append(piece);
    };
    BucketFileWriter writer(began);
    Pacer pacer;
    for (size_t shard = 0; shard < store_.shard_count(); ++shard) {
      store_.Export(shard, scope,
                    [&](const Digest& id, const Bucket& bucket) { writer.Add(id, bucket); });
      if (writer.pending_bytes() >= kWriteBytes) {
        if (absl::Status status = emit(writer.Take()); !status.ok()) return status;
      }
      if (paced) pacer.Step();
    }
    return emit(writer.Finish());
  };
  // The store forgets its changes as it exports them, whether or not they land.
  has_base_ = false;
  if (absl::Status status = directory_.Write(NameOf(++sequence_, scope), produce); !status.ok()) {
    return status;
  }
  has_base_ = true;
  saved_at_ = began.wall;

  if (scope == Scope::kChanged) {
    change_bytes_ += bytes;
    ++change_files_;
    return absl::OkStatus();
  }
  base_bytes_ = bytes;
  change_bytes_ = change_files_ = 0;
  for (const SavedFile& file : SavedFiles(directory_)) {
    if (file.sequence < sequence_) directory_.Remove(file.name);
  }
  return absl::OkStatus();
}

absl::Status Snapshots::Report(absl::Status status) {
  ++(status.ok() ? saves_ : failures_);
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
  sink.Counter("penstock_state_damaged_files_total", "State files set aside at start-up.", {},
               static_cast<double>(directory_.damaged_files()));
  sink.Gauge("penstock_state_saved_timestamp_seconds", "Usage up to this Unix time is on disk.", {},
             std::chrono::duration<double>(saved_at_.load()).count());
}

}  // namespace penstock
