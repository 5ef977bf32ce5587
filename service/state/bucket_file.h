#pragma once

#include <iosfwd>
#include <string>

#include "absl/crc/crc32c.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "service/algorithms/bucket.h"
#include "service/base/digest.h"

// The format of saved buckets, which docs/state.md describes.
namespace penstock {

// Makes the bytes of one file, a piece at a time.
class BucketFileWriter {
 public:
  explicit BucketFileWriter(Instant saved_at);

  void Add(const Digest& id, const Bucket& bucket);

  size_t pending_bytes() const { return block_.size(); }
  // The bytes that follow those taken so far.
  std::string Take();
  // The last bytes.
  std::string Finish();

 private:
  void CloseBlock();

  std::string closed_;
  std::string block_;
  absl::crc32c_t checksum_{};
};

// Gives each bucket of a file to `visit`, and returns when the file was saved.
// DATA_LOSS if it is damaged, which may show only at its end: read it once before
// believing it. FAILED_PRECONDITION if it is of a later version.
absl::StatusOr<Instant> ReadBucketFile(std::istream& input,
                                       absl::FunctionRef<void(const Digest&, Bucket&&)> visit);

// Moves a bucket that an earlier process saved at `saved_at` to this one's steady
// clock. The time in between counts as the wall clock tells it.
Bucket CarryOver(Bucket bucket, Instant saved_at, Instant now);

}  // namespace penstock
