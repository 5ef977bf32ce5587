#include "service/planning/reorder_buffer.h"

#include <algorithm>
#include <string_view>

namespace penstock {

void ReorderBuffer::Push(const Request& request) {
  if (free_.empty()) free_.push_back(&slots_.emplace_back());
  Slot& slot = *free_.back();
  free_.pop_back();
  slot.request = request;
  slot.attributes.assign(request.call.attributes.begin(), request.call.attributes.end());

  Call& call = slot.request.call;
  call.attributes = slot.attributes;
  const auto for_each_value = [&](auto visit) {
    for (std::string_view* value : {&call.key, &call.ip, &call.method, &call.path}) visit(*value);
    for (Attribute& attribute : slot.attributes) visit(attribute.value);
  };
  size_t size = 0;
  for_each_value([&size](std::string_view value) { size += value.size(); });
  // Else long lines, one at a time, could leave every slot large.
  constexpr size_t kMostSpareBytes = 256;
  slot.text.resize(size);
  if (slot.text.capacity() > size + kMostSpareBytes) slot.text.shrink_to_fit();
  char* next = slot.text.data();
  for_each_value([&next](std::string_view& value) {
    std::ranges::copy(value, next);
    value = {next, value.size()};
    next += value.size();
  });
  text_bytes_ += slot.bytes();

  const Entry entry(request.at, request.line, &slot);
  if (in_order_.empty() || in_order_.back() < entry) {
    in_order_.push_back(entry);
  } else {
    stragglers_.push(entry);
  }
}

Request& ReorderBuffer::Pop() {
  Slot* slot = nullptr;
  if (stragglers_.empty() || (!in_order_.empty() && in_order_.front() < stragglers_.top())) {
    slot = std::get<Slot*>(in_order_.front());
    in_order_.pop_front();
  } else {
    slot = std::get<Slot*>(stragglers_.top());
    stragglers_.pop();
  }
  text_bytes_ -= slot->bytes();
  free_.push_back(slot);
  return slot->request;
}

}  // namespace penstock
