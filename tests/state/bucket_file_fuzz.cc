#include <array>
#include <cstdint>
#include <sstream>
#include <string>

#include "absl/log/check.h"
#include "service/algorithms/settle.h"
#include "service/base/clock.h"
#include "service/state/blocks.h"
#include "service/state/bucket_file.h"
#include "service/upgrade/bucket_file_v1.h"

namespace penstock {
namespace {

// A file whose one block is `block`, with checksums that hold, so that the input gets past them.
std::string FileWith(std::string_view block, Instant now) {
  std::string file = BucketFileWriter({.saved_at = now}, now).Take();
  AppendBlock(file, block);
  return file;
}

// Whatever loads must be safe for the arithmetic.
void Use(Bucket bucket, Instant now) {
  for (const Action action : {Action::kTakeIfAdmitted, Action::kRefund, Action::kTakeAlways}) {
    const Charge charge = {.limit = {.algorithm = bucket.algorithm,
                                     .runs_into_debt = bucket.rate % 2 == 0,
                                     .count = 5,
                                     .period = std::chrono::hours(1)},
                           .action = action};
    Outcome outcome;
    const std::array<Bucket*, 1> buckets = {&bucket};
    Settle({&charge, 1}, buckets, now, {&outcome, 1});
    CHECK_LE(outcome.remaining, 5);
  }
}

void Load(const std::string& file, Instant now) {
  std::istringstream start(file);
  const absl::StatusOr<BucketFileHead> head = ReadBucketFileHead(start);
  if (!head.ok()) return;
  const auto use = [&](const Digest&, Bucket&& bucket, Priority priority) {
    CHECK_LE(priority.worth, Priority::kRefusing);
    CarryOver(bucket, FileClockLead(head->saved_at, now), now);
    Use(std::move(bucket), now);
  };
  std::istringstream input(file);
  if (ShapesV1 shapes; head->version == 1) {
    ReadBucketFileV1(input, shapes, use).IgnoreError();
  } else {
    ReadBucketFile(input, use);
  }
}

}  // namespace
}  // namespace penstock

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  const penstock::Instant now = penstock::ManualClock().Now();
  penstock::Load(bytes, now);
  penstock::Load(penstock::FileWith(bytes, now), now);
  return 0;
}
