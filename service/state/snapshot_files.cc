#include "service/state/snapshot_files.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <optional>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "service/observe/logging/logging.h"
#include "service/state/bucket_file.h"
#include "service/upgrade/bucket_file_v1.h"

namespace penstock {
namespace {

using Scope = MemoryStore::Scope;

constexpr std::string_view kPrefix = "buckets-";
constexpr std::string_view kAllSuffix = ".all";
constexpr std::string_view kChangesSuffix = ".changes";
// Restored together, these overlap their cache misses.
constexpr size_t kRestoredAtOnce = 32;

struct LoadPlan {
  struct File : SnapshotFile {
    bool is_v1 = false;
  };

  // The newest readable file of all buckets, and the files after it. A crash can leave earlier
  // files, which that one has replaced.
  std::vector<File> files;
  int64_t bytes = 0;
  // The head of the newest readable file.
  std::optional<BucketFileHead> head;
};

absl::StatusOr<LoadPlan> PlanLoad(const StateDir& directory) {
  LoadPlan plan;
  for (const SnapshotFile& file : ListSnapshotFiles(directory)) {
    const std::string path = directory.PathOf(file.Name());
    std::ifstream input(path, std::ios::binary);
    if (!input) return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", path));
    const absl::StatusOr<BucketFileHead> head = ReadBucketFileHead(input);
    if (absl::IsFailedPrecondition(head.status())) {
      return absl::FailedPreconditionError(
          absl::StrCat("cannot load ", path, ": ", head.status().message()));
    }
    if (head.ok() && file.scope == Scope::kAll) plan = {};
    if (head.ok()) plan.head = *head;
    plan.files.push_back({file, head.ok() && head->version == 1});
    plan.bytes += directory.DiskBytes(file.Name());
  }
  return plan;
}

// Returns about how many buckets there are to load. Version 1 does not say.
int64_t CountBuckets(const LoadPlan& plan) {
  constexpr int64_t kUsualBucketBytes = 36;
  return plan.head->version == 1 ? plan.bytes / kUsualBucketBytes
                                 : std::min(plan.head->buckets, plan.bytes / kLeastBucketBytes);
}

// If the wall clock had stepped ahead just before the last save, it may still be put back. A clock
// that was put back meanwhile is behind that save.
void KeepDoubtingStep(Instant saved_at, const Clock& clock) {
  const Micros down = clock.Now().wall - saved_at.wall;
  if (saved_at.recent_step > Micros::zero() && down >= Micros::zero() &&
      down < StepDetector::kDoubtFor) {
    clock.DoubtEarlierStep(saved_at.recent_step);
  }
}

}  // namespace

std::string SnapshotFile::Name() const {
  return absl::StrCat(kPrefix, absl::Dec(sequence, absl::kZeroPad12),
                      scope == Scope::kAll ? kAllSuffix : kChangesSuffix);
}

std::vector<SnapshotFile> ListSnapshotFiles(const StateDir& directory) {
  std::vector<SnapshotFile> files;
  for (const std::string& name : directory.List()) {
    SnapshotFile file = {.scope = name.ends_with(kAllSuffix) ? Scope::kAll : Scope::kChanged};
    const std::string_view rest = absl::StripPrefix(name, kPrefix);
    if (absl::SimpleAtoi(rest.substr(0, rest.find('.')), &file.sequence) && file.Name() == name) {
      files.push_back(file);
    }
  }
  return files;
}

void SnapshotChain::Add(const SnapshotFile& file, int64_t bytes) {
  newest = file.sequence;
  if (file.scope == Scope::kAll) {
    base = file.sequence;
    base_bytes = bytes;
    change_bytes = change_files = 0;
  } else {
    change_bytes += bytes;
    ++change_files;
  }
}

absl::StatusOr<SnapshotChain> LoadSnapshotFiles(const StateDir& directory, MemoryStore& store,
                                                const Clock& clock) {
  const absl::StatusOr<LoadPlan> plan = PlanLoad(directory);
  if (!plan.ok()) return plan.status();
  SnapshotChain chain = {.needs_rewrite = plan->files.empty()};
  if (plan->head) {
    KeepDoubtingStep(plan->head->saved_at, clock);
    chain.file_clock_lead = FileClockLead(plan->head->saved_at, clock.Now());
    store.Reserve(CountBuckets(*plan));
  }

  const Instant now = clock.Now();
  std::vector<MemoryStore::SavedBucket> batch;
  const auto restore = [&](const Digest& id, Bucket&& bucket, Priority priority) {
    CarryOver(bucket, chain.file_clock_lead, now);
    batch.push_back({id, std::move(bucket), priority});
    if (batch.size() < kRestoredAtOnce) return;
    store.Restore(batch);
    batch.clear();
  };
  ShapesV1 shapes;
  for (const LoadPlan::File& file : plan->files) {
    std::ifstream input(directory.PathOf(file.Name()), std::ios::binary);
    const BucketFileDamage damage =
        file.is_v1
            ? BucketFileDamage{.has_bad_blocks = !ReadBucketFileV1(input, shapes, restore).ok()}
            : ReadBucketFile(input, restore);
    if (damage.has_bad_blocks)
      directory.ReportDamage(file.Name(), "the buckets in its damaged blocks");
    chain.dropped_records += damage.dropped_records;
    chain.Add(file, directory.DiskBytes(file.Name()));
    if (file.is_v1 || damage.has_bad_blocks || damage.dropped_records > 0) {
      chain.needs_rewrite = true;
      // Such a file stays until a file of all buckets replaces it.
      chain.Add({.sequence = file.sequence}, chain.base_bytes + chain.change_bytes);
    }
  }
  store.Restore(batch);
  LOG_IF(ERROR, chain.dropped_records > 0) << "Saved buckets cannot be decoded, and are forgotten"
                                           << Field("buckets", chain.dropped_records);
  return chain;
}

}  // namespace penstock
