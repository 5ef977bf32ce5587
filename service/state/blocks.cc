#include "service/state/blocks.h"

#include <cstdint>
#include <cstring>
#include <istream>

#include "absl/crc/crc32c.h"

namespace penstock {
namespace {

constexpr uint32_t kMarker = 0x326b'50f5;

struct BlockHead {
  uint32_t marker = kMarker;
  uint32_t length = 0;
  // Without it, a damaged length could claim gigabytes.
  uint32_t length_checksum = 0;
  uint32_t content_checksum = 0;
};

uint32_t Checksum(std::string_view bytes) {
  return static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
}

uint32_t Checksum(uint32_t number) {
  return Checksum({reinterpret_cast<const char*>(&number), sizeof number});
}

}  // namespace

void AppendBlock(std::string& file, std::string_view content) {
  const auto length = static_cast<uint32_t>(content.size());
  const BlockHead head = {
      .length = length, .length_checksum = Checksum(length), .content_checksum = Checksum(content)};
  file.append(reinterpret_cast<const char*>(&head), sizeof head).append(content);
}

bool BlockReader::Fill(size_t count) {
  constexpr size_t kReadBytes = 64 << 10;
  while (unread_.size() < count && input_) {
    buffer_.erase(0, buffer_.size() - unread_.size());
    buffer_.resize(unread_.size() + kReadBytes);
    input_.read(&buffer_[unread_.size()], kReadBytes);
    buffer_.resize(unread_.size() + input_.gcount());
    unread_ = buffer_;
  }
  return unread_.size() >= count;
}

std::optional<std::string_view> BlockReader::Next() {
  for (BlockHead head; Fill(sizeof head); unread_.remove_prefix(1), has_skipped_ = true) {
    std::memcpy(&head, unread_.data(), sizeof head);
    if (head.marker != kMarker || head.length_checksum != Checksum(head.length) ||
        !Fill(sizeof head + head.length)) {
      continue;
    }
    const std::string_view content = unread_.substr(sizeof head, head.length);
    if (head.content_checksum != Checksum(content)) continue;
    unread_.remove_prefix(sizeof head + head.length);
    return content;
  }
  has_skipped_ |= !unread_.empty();
  return std::nullopt;
}

}  // namespace penstock
