#pragma once

#include <atomic>
#include <cstdint>

#include "absl/status/status.h"
#include "service/base/clock.h"
#include "service/base/metric_sink.h"
#include "service/state/state_dir.h"
#include "service/store/memory_store.h"

namespace penstock {

// Keeps a memory store's buckets in the state directory: one file with all of
// them, followed by files of changes. Each file is written whole or not at all.
//
// One thread at a time may load or save. Any may collect.
class Snapshots {
 public:
  Snapshots(const StateDir& directory, MemoryStore& store, const Clock& clock)
      : directory_(directory), store_(store), clock_(clock) {}

  // Fills the store. A damaged file is reported and set aside, and none of it is
  // used. Fails on a file that cannot be read or is of a later version.
  absl::Status Load();

  // Saves what has changed, or everything when the changes have piled up. It
  // pauses often, to leave the CPU to decisions. A failure is logged and counted,
  // and the next save makes up for it.
  absl::Status Save();

  // Saves everything into one file, at full speed.
  absl::Status SaveAtExit();

  void Collect(MetricSink& sink) const;

 private:
  absl::Status Write(MemoryStore::Scope scope, bool paced);
  absl::Status Report(absl::Status status);

  const StateDir& directory_;
  MemoryStore& store_;
  const Clock& clock_;

  int64_t sequence_ = 0;
  // Whether changes can be added to the files on disk.
  bool has_base_ = false;
  int64_t base_bytes_ = 0;
  int64_t change_bytes_ = 0;
  int change_files_ = 0;
  bool failing_ = false;

  std::atomic<int64_t> saves_ = 0;
  std::atomic<int64_t> failures_ = 0;
  std::atomic<Micros> saved_at_{};
};

}  // namespace penstock
