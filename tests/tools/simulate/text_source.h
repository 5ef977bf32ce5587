#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>

#include "service/tools/simulate/text_input.h"

namespace penstock {

// Gives out `text` a little at a time, as a pipe would.
class TextSource final : public ByteSource {
 public:
  explicit TextSource(std::string_view text) : text_(text) {}

  absl::StatusOr<size_t> Read(std::span<char> buffer) override {
    const size_t size = text_.copy(buffer.data(), std::min<size_t>(buffer.size(), 4093));
    text_.remove_prefix(size);
    return size;
  }

 private:
  std::string_view text_;
};

}  // namespace penstock
