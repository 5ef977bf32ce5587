#include "service/tools/simulate/reorder_buffer.h"

#include <string_view>

namespace penstock {

void ReorderBuffer::Push(const Request& request) {
  Copy& copy = held_.emplace_hint(held_.end(), request.at, Copy{.request = request})->second;
  Call& call = copy.request.call;
  copy.attributes.assign(call.attributes.begin(), call.attributes.end());
  call.attributes = copy.attributes;

  const auto for_each_text = [&](absl::FunctionRef<void(std::string_view&)> visit) {
    for (std::string_view* text : {&call.key, &call.ip, &call.method, &call.path}) visit(*text);
    for (Attribute& attribute : copy.attributes) visit(attribute.value);
  };
  size_t size = 0;
  for_each_text([&size](std::string_view text) { size += text.size(); });
  copy.text.reserve(size);
  for_each_text([&copy](std::string_view& text) {
    const size_t start = copy.text.size();
    text = std::string_view(copy.text.append(text)).substr(start);
  });

  held_bytes_ += copy.bytes();
  while (held_.size() >= depth_ || held_bytes_ >= kMaxTextBytes) ReleaseEarliest();
}

void ReorderBuffer::Flush() {
  while (!held_.empty()) ReleaseEarliest();
}

void ReorderBuffer::ReleaseEarliest() {
  Copy& copy = held_.begin()->second;
  sink_(copy.request);
  held_bytes_ -= copy.bytes();
  held_.erase(held_.begin());
}

}  // namespace penstock
