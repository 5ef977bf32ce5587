#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "service/algorithms/bucket.h"
#include "service/base/digest.h"
#include "service/base/time.h"
#include "service/store/memory/priority.h"

// The format of saved buckets, which docs/state.md describes.
//
// Each process has a steady clock of its own, but the files of several may be loaded together. So
// the files share one steady clock, the file clock, which each process takes over from the last.
namespace penstock {

inline constexpr int64_t kBucketFileVersion = 2;

struct BucketFileHead {
  int64_t version = kBucketFileVersion;
  // Its steady time is on the file clock.
  Instant saved_at;
  // How many buckets the store had, whether or not they are in this file. Zero if unknown.
  int64_t buckets = 0;
};

// Makes the bytes of one file, a piece at a time.
class BucketFileWriter {
 public:
  // `now` is the moment `head.saved_at`, on the clock of the buckets that will be added.
  BucketFileWriter(const BucketFileHead& head, Instant now);

  // A default bucket says that the one in earlier files was emptied.
  void Add(const Digest& id, const Bucket& bucket, Priority priority);

  size_t ready_bytes() const { return ready_.size(); }
  // Returns the bytes that follow those taken so far.
  std::string Take();
  // Returns the last bytes.
  std::string Finish();

 private:
  void CloseBlock();

  const Instant now_;
  std::string ready_;
  std::string block_;
  // Each block starts with the file's head.
  size_t head_bytes_ = 0;
  std::string record_;
};

// Reads the head of a file of this version or an earlier one. DATA_LOSS if no block is sound, and
// FAILED_PRECONDITION if the file is of a later version.
absl::StatusOr<BucketFileHead> ReadBucketFileHead(std::istream& input);

struct BucketFileDamage {
  bool has_bad_blocks = false;
  // Records in sound blocks that hold no possible bucket.
  int64_t dropped_records = 0;
};

using BucketVisitor = absl::FunctionRef<void(const Digest&, Bucket&&, Priority)>;

// Gives `visit` each sound bucket of a file of this version, with its times on the file clock.
BucketFileDamage ReadBucketFile(std::istream& input, BucketVisitor visit);

// Returns how far the file clock is ahead of this process's steady clock, given the last save. The
// time in between counts as the wall clock tells it.
Micros FileClockLead(Instant last_saved_at, Instant now);

// Moves a bucket from the file clock, which is `lead` ahead, to this process's steady clock.
void CarryOver(Bucket& bucket, Micros lead, Instant now);

}  // namespace penstock
