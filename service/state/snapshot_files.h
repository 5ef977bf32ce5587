#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "service/base/clock.h"
#include "service/state/state_dir.h"
#include "service/store/memory/memory_store.h"

// The bucket files in the state directory: one with all buckets, followed by files of changes.
namespace penstock {

// No bucket takes less room in a file.
inline constexpr int64_t kLeastBucketBytes = 25;

struct SnapshotFile {
  std::string Name() const;

  int64_t sequence = 0;
  MemoryStore::Scope scope = MemoryStore::Scope::kAll;
};

// Returns the directory's bucket files, oldest first.
std::vector<SnapshotFile> ListSnapshotFiles(const StateDir& directory);

// What saving must know of the files that are on disk.
struct SnapshotChain {
  // Notes a new file that takes `bytes` of the disk.
  void Add(const SnapshotFile& file, int64_t bytes);

  // How far the file clock is ahead of this process's steady clock. See bucket_file.h.
  Micros file_clock_lead{};
  int64_t newest = 0;
  // The files after this one are the changes, and one file of changes may replace them all.
  int64_t base = 0;
  int64_t base_bytes = 0;
  int64_t change_bytes = 0;
  int change_files = 0;
  // Whether the files are missing, damaged or of an earlier version.
  bool needs_rewrite = true;
  // The records that loading could not decode.
  int64_t dropped_records = 0;
};

// Fills the store. Damage is reported, and the rest of its file is used. Fails on a file that
// cannot be opened or is of a later version.
absl::StatusOr<SnapshotChain> LoadSnapshotFiles(const StateDir& directory, MemoryStore& store,
                                                const Clock& clock);

}  // namespace penstock
