#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "penstock/v1/admin.pb.h"
#include "service/tools/simulate/text_input.h"

namespace penstock {

// Reads a CSV file of keys, and gives each to `take` as its digest. Stops at the first error, which
// is `take`'s or else names the line and quotes nothing.
absl::Status ReadKeyFile(ByteSource& source,
                         absl::FunctionRef<absl::Status(v1::ImportKeysRequest::Key&)> take);

}  // namespace penstock
