#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "google/protobuf/message_lite.h"
#include "service/rpc/unary_call.h"

namespace penstock {

// A call with no transport, which keeps its answer.
struct RecordedCall final : UnaryCall {
  std::string_view request() const override { return bytes; }
  Micros max_hold() const override { return longest_hold; }
  void Reply(const google::protobuf::MessageLite& response, Micros held) override {
    result = response.SerializeAsString();
    hold = held;
  }
  void Fail(const absl::Status& status) override { result = status; }

  std::string_view bytes;
  Micros longest_hold{};
  absl::StatusOr<std::string> result = absl::UnknownError("no answer");
  Micros hold{};
};

}  // namespace penstock
