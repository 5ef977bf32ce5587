#pragma once

#include "google/protobuf/struct.pb.h"
#include "service/api/envoy_messages.h"
#include "service/limiter/decision.h"

namespace penstock {

// Names the refusing rule and the shadow rule that would have refused, and
// merges the `metadata` of a descriptor file's rules that had room.
void AddDynamicMetadata(const Decision& decision, EnvoyResponse& response);

// Tells the time of the charge, for the route to copy into a refund.
void AddChargedAt(const Decision& decision, EnvoyResponse& response);

// The request, as envoyproxy/ratelimit repeats it in dynamic metadata.
google::protobuf::Struct EchoOf(const EnvoyRequest& request);

}  // namespace penstock
