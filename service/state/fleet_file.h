#pragma once

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "service/state/state_dir.h"
#include "service/store/fleet/fleet.h"

// The state directory's file `fleet`, which docs/state.md describes.
namespace penstock {

// Returns a default one if there is no file. Fails on a file that cannot be read or is of a later
// version. A damaged one is reported, and gives only a new name to an instance that has had one.
absl::StatusOr<SavedFleet> LoadFleet(const StateDir& directory);

absl::Status SaveFleet(const StateDir& directory, const SavedFleet& fleet);

}  // namespace penstock
