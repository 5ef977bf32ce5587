#pragma once

#include <iosfwd>
#include <set>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "service/algorithms/bucket.h"
#include "service/base/digest.h"
#include "service/store/memory/priority.h"

namespace penstock {

// The algorithms and periods in the files read so far. A file of changes needs those of the earlier
// ones.
using ShapesV1 = std::set<std::pair<Algorithm, Micros>>;

// Reads version 1 of a bucket file from its start, and returns when it was saved. Each bucket goes
// to `visit` under its WaitingName. DATA_LOSS if it is damaged; the blocks before that were
// visited.
absl::StatusOr<Instant> ReadBucketFileV1(
    std::istream& input, ShapesV1& shapes,
    absl::FunctionRef<void(const Digest&, Bucket&&, Priority)> visit);

// Returns the id under which a bucket of release 1 waits in memory until a call adopts it. Its tag
// is kFirstUpgradeTag or above, and depends only on the algorithm and the period.
Digest WaitingName(const Digest& v1_id, Algorithm algorithm, Micros period);

}  // namespace penstock
