#include "service/planning/reorder_buffer.h"

#include <algorithm>
#include <chrono>
#include <span>
#include <string_view>
#include <utility>

#include "absl/base/optimization.h"
#include "absl/base/prefetch.h"

namespace penstock {
namespace {

constexpr size_t kFewestForAThread = 1000;
// How many slots before its use one is fetched.
constexpr size_t kAhead = 8;

}  // namespace

void ReorderBuffer::Slot::Store(const Request& request) {
  line = request.line;
  cost = request.cost;
  duration = request.duration;
  const Call& call = request.call;
  attributes.assign(call.attributes.begin(), call.attributes.end());

  size_t size = call.key.size() + call.ip.size() + call.method.size() + call.path.size();
  for (const Attribute& attribute : attributes) size += attribute.value.size();
  // Else long lines, one at a time, could leave every slot large.
  constexpr size_t kMostSpareBytes = 256;
  text.resize(size);
  if (text.capacity() > size + kMostSpareBytes) text.shrink_to_fit();

  char* next = text.data();
  const auto keep = [&next](std::string_view value) {
    const std::string_view copy(next, value.size());
    next = std::ranges::copy(value, next).out;
    return copy;
  };
  const auto kept_size = [&](std::string_view value) {
    return static_cast<uint32_t>(keep(value).size());
  };
  sizes = {kept_size(call.key), kept_size(call.ip), kept_size(call.method), kept_size(call.path)};
  for (Attribute& attribute : attributes) attribute.value = keep(attribute.value);
}

Request ReorderBuffer::Slot::Load(Micros at) const {
  const char* next = text.data();
  const auto take = [&next](size_t size) {
    return std::string_view(std::exchange(next, next + size), size);
  };
  return {.at = at,
          .line = line,
          .cost = cost,
          .duration = duration,
          .call = {.key = take(sizes[0]),
                   .ip = take(sizes[1]),
                   .method = take(sizes[2]),
                   .path = take(sizes[3]),
                   .attributes = attributes}};
}

void ReorderBuffer::Slot::Prefetch() const {
  const std::span<const std::byte> memory = std::as_bytes(std::span(this, 1));
  for (size_t at = 0; at < memory.size(); at += ABSL_CACHELINE_SIZE) {
    absl::PrefetchToLocalCache(&memory[at]);
  }
  absl::PrefetchToLocalCache(&memory.back());
}

template <typename Visitor>
void ReorderBuffer::ForEach(std::span<const Entry> entries, Visitor visit) {
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i + kAhead < entries.size()) {
      entries[i + kAhead].slot->Prefetch();
      absl::PrefetchToLocalCache(entries[i + (kAhead / 2)].slot->text.data());
    }
    Request request = entries[i].slot->Load(entries[i].at);
    if (!visit(request)) return;
  }
}

void ReorderBuffer::Push(const Request& request) {
  if (free_.empty()) free_.push_back(&slots_.emplace_back());
  if (free_.size() > kAhead) free_[free_.size() - 1 - kAhead]->Prefetch();
  Slot& slot = *free_.back();
  free_.pop_back();
  slot.Store(request);
  text_bytes_ += slot.bytes();

  entries_.push_back({.at = request.at, .slot = &slot, .bytes = slot.bytes()});
  while (entries_.size() >= capacity_ || text_bytes_ >= kMaxTextBytes) {
    Release(std::max<size_t>(entries_.size() / kShares, 1));
  }
}

void ReorderBuffer::Flush() {
  // In shares, so that this thread can prepare each while the one before it is delivered.
  const size_t share = std::max(entries_.size() / kShares, kFewestForAThread);
  while (!entries_.empty()) Release(std::min(share, entries_.size()));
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
  Sort();
  PrepareWhileWaiting(std::span(entries_).first(count));
  AwaitDelivery();
  if (lookahead_ != nullptr) lookahead_->HandOver();
  const auto end = entries_.begin() + static_cast<ptrdiff_t>(count);
  released_.assign(entries_.begin(), end);
  entries_.erase(entries_.begin(), end);
  sorted_ = entries_.size();
  for (const Entry& entry : released_) text_bytes_ -= entry.bytes;
  delivery_ = std::async(count < kFewestForAThread ? std::launch::deferred : std::launch::async,
                         [this] { Deliver(); });
}

// This balances the threads: the further the sink lags, the less it has to do for the next batch.
void ReorderBuffer::PrepareWhileWaiting(std::span<const Entry> entries) {
  if (lookahead_ == nullptr || !delivery_.valid()) return;
  ForEach(entries, [this](const Request& request) {
    return delivery_.wait_for(std::chrono::seconds(0)) == std::future_status::timeout &&
           lookahead_->Prepare(request);
  });
}

void ReorderBuffer::Deliver() const {
  ForEach(released_, [sink = sink_](Request& request) {
    sink(request);
    return true;
  });
}

void ReorderBuffer::AwaitDelivery() {
  if (delivery_.valid()) delivery_.get();
  for (const Entry& entry : released_) free_.push_back(entry.slot);
  released_.clear();
}

}  // namespace penstock
