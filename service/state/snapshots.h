#pragma once

#include <atomic>
#include <cstdint>

#include "absl/status/status.h"
#include "service/base/clock.h"
#include "service/base/metric_sink.h"
#include "service/state/snapshot_files.h"
#include "service/state/state_dir.h"
#include "service/store/memory/memory_store.h"

namespace penstock {

// Keeps a memory store's buckets in the state directory: one file with all of them, followed by
// files of changes. Each file is written whole or not at all.
//
// Load comes first. After it, one thread at a time may save, and any may collect.
class Snapshots {
 public:
  Snapshots(const StateDir& directory, MemoryStore& store, const Clock& clock)
      : directory_(directory), store_(store), clock_(clock) {}

  // Fills the store, as LoadSnapshotFiles does.
  absl::Status Load();

  // Saves what has changed, or everything when the changes have piled up and the disk has room. It
  // pauses often, to leave the CPU to decisions. A failure is logged and counted, and the next save
  // makes up for it.
  absl::Status Save() { return Report(SaveNow(/*at_exit=*/false)); }

  // Saves at full speed: everything into one file if the disk has room, or else the changes.
  absl::Status SaveAtExit() { return Report(SaveNow(/*at_exit=*/true)); }

  void Collect(MetricSink& sink) const;

 private:
  using Scope = MemoryStore::Scope;

  absl::Status SaveNow(bool at_exit);
  bool SaveAll(bool at_exit);
  bool MarkEarlierChanges();
  // On success, removes the files after `replaces_after`.
  absl::Status Write(Scope scope, int64_t replaces_after, bool paced);
  absl::Status Report(absl::Status status);

  const StateDir& directory_;
  MemoryStore& store_;
  const Clock& clock_;

  SnapshotChain chain_;
  // How far the wall clock was ahead of the steady clock at the last save.
  Micros wall_lead_{};
  // After a file of all buckets did not fit, so many saves pass before the next attempt.
  int saves_until_retry_ = 0;
  bool failing_ = false;

  std::atomic<bool> changes_only_ = false;
  std::atomic<int64_t> saves_ = 0;
  std::atomic<int64_t> failures_ = 0;
  std::atomic<Micros> saved_at_;
};

}  // namespace penstock
