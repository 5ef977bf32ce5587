#include <array>
#include <cstdint>
#include <sstream>
#include <string>

#include "absl/crc/crc32c.h"
#include "absl/log/check.h"
#include "service/algorithms/settle.h"
#include "service/base/clock.h"
#include "service/state/bucket_file.h"

namespace penstock {
namespace {

// A file whose one block of buckets is `block`, with checksums that hold, so that
// the input gets past them.
std::string FileWith(std::string_view block, Instant now) {
  std::string file = BucketFileWriter(now).Take();
  const std::string_view first_block = std::string_view(file).substr(file.find('\n') + 9);
  const auto checksum =
      static_cast<uint32_t>(absl::ExtendCrc32c(absl::ComputeCrc32c(first_block), block));
  for (const std::string_view payload : {block, std::string_view()}) {
    const std::array<uint32_t, 2> head = {static_cast<uint32_t>(payload.size()), checksum};
    file.append(reinterpret_cast<const char*>(head.data()), sizeof head).append(payload);
  }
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
  std::istringstream input(file);
  ReadBucketFile(input, [&](const Digest&, Bucket&& bucket) {
    Use(CarryOver(std::move(bucket), now, now), now);
  }).IgnoreError();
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
