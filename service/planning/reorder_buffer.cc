#include "service/planning/reorder_buffer.h"

#include <algorithm>
#include <span>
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

  entries_.push_back({.at = request.at, .slot = &slot, .bytes = slot.bytes()});
  while (entries_.size() >= capacity_ || text_bytes_ >= kMaxTextBytes) {
    Release(std::max<size_t>(entries_.size() / kShares, 1));
  }
}

void ReorderBuffer::Flush() {
  Release(entries_.size());
  AwaitDelivery();
}

void ReorderBuffer::Sort() {
  const auto fresh = entries_.begin() + static_cast<ptrdiff_t>(sorted_);
  if (!std::ranges::is_sorted(fresh, entries_.end(), {}, &Entry::at)) {
    std::ranges::stable_sort(fresh, entries_.end(), {}, &Entry::at);
  }
  if (fresh != entries_.end()) {
    const auto overlap =
        std::ranges::upper_bound(entries_.begin(), fresh, fresh->at, {}, &Entry::at);
    std::ranges::inplace_merge(overlap, fresh, entries_.end(), {}, &Entry::at);
  }
}

void ReorderBuffer::Release(size_t count) {
  constexpr size_t kFewestForAThread = 1000;
  Sort();
  AwaitDelivery();
  const auto end = entries_.begin() + static_cast<ptrdiff_t>(count);
  released_.assign(entries_.begin(), end);
  entries_.erase(entries_.begin(), end);
  sorted_ = entries_.size();
  for (const Entry& entry : released_) text_bytes_ -= entry.bytes;
  delivery_ = std::async(count < kFewestForAThread ? std::launch::deferred : std::launch::async,
                         [this] { Deliver(); });
}

void ReorderBuffer::Deliver() const {
  // Slots were written long ago, and have left the cache.
  constexpr size_t kAhead = 4;
  const std::span<const Entry> entries = released_;
  const Sink sink = sink_;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i + (2 * kAhead) < entries.size()) {
      const Slot& far = *entries[i + (2 * kAhead)].slot;
      __builtin_prefetch(&far);
      __builtin_prefetch(&far.request.call.method);
      __builtin_prefetch(&far.text);
      __builtin_prefetch(entries[i + kAhead].slot->text.data());
    }
    sink(entries[i].slot->request);
  }
}

void ReorderBuffer::AwaitDelivery() {
  if (delivery_.valid()) delivery_.get();
  for (const Entry& entry : released_) free_.push_back(entry.slot);
  released_.clear();
}

}  // namespace penstock
