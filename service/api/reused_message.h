#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace penstock {

// A request that is parsed into the same memory again and again, so that a usual
// one allocates nothing. An unusually large one does not leave its memory behind.
template <typename Message>
class ReusedMessage {
 public:
  // Fails as gRPC does, with INTERNAL.
  absl::Status Parse(std::string_view bytes) {
    if (was_large_) message_ = std::make_unique<Message>();
    was_large_ = bytes.size() > kLargeBytes;
    if (message_->ParseFromString(bytes)) return absl::OkStatus();
    return absl::InternalError(
        absl::StrCat("the request is not a valid ", message_->GetTypeName()));
  }

  const Message& operator*() const { return *message_; }
  const Message* operator->() const { return message_.get(); }

 private:
  static constexpr size_t kLargeBytes = 16 << 10;

  std::unique_ptr<Message> message_ = std::make_unique<Message>();
  bool was_large_ = false;
};

}  // namespace penstock
