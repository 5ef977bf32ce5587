#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <queue>
#include <string>
#include <tuple>
#include <vector>

#include "service/planning/request.h"

namespace penstock {

// Holds copies of the latest requests, and gives them back in order of time and then of line.
class ReorderBuffer {
 public:
  static constexpr size_t kMaxTextBytes = size_t{64} << 20;

  explicit ReorderBuffer(size_t max_requests) : max_requests_(max_requests) {}

  bool empty() const { return in_order_.empty() && stragglers_.empty(); }
  bool full() const {
    return in_order_.size() + stragglers_.size() >= max_requests_ || text_bytes_ >= kMaxTextBytes;
  }

  // The names of the request's attributes are not copied.
  void Push(const Request& request);

  // The earliest request, which lasts until the next Push. The buffer must not be empty.
  Request& Pop();

 private:
  struct Slot {
    Request request;
    std::string text;
    std::vector<Attribute> attributes;

    size_t bytes() const { return text.size() + (attributes.size() * sizeof(Attribute)); }
  };
  // Time, line and content.
  using Entry = std::tuple<Micros, int64_t, Slot*>;

  size_t max_requests_;
  size_t text_bytes_ = 0;
  std::deque<Slot> slots_;
  std::vector<Slot*> free_;
  // Most lines come in order, and so are spared the heap.
  std::deque<Entry> in_order_;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> stragglers_;
};

}  // namespace penstock
