#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "service/planning/request.h"

namespace penstock {

// Holds copies of the latest requests, and gives them back in order of time and then of line.
class ReorderBuffer {
 public:
  static constexpr size_t kMaxTextBytes = size_t{64} << 20;

  using Sink = absl::FunctionRef<void(Request&)>;

  // A request finds its place if it is fewer than `depth` lines from it. `sink` must outlive this.
  ReorderBuffer(size_t depth, Sink sink)
      : capacity_(depth + (depth / (kShares - 1))), sink_(sink) {}

  // The names of the request's attributes are not copied.
  void Push(const Request& request);

  void Flush() { Release(entries_.size()); }

 private:
  struct Slot {
    Request request;
    std::string text;
    std::vector<Attribute> attributes;

    size_t bytes() const { return text.size() + (attributes.size() * sizeof(Attribute)); }
  };
  struct Entry {
    Micros at;
    Slot* slot;
  };

  // A full buffer lets go of one share at once. Sorting that many nearly ordered entries costs a
  // fraction of what a heap would, and tells which slots to fetch ahead.
  static constexpr size_t kShares = 8;

  void Release(size_t count);

  size_t capacity_;
  Sink sink_;
  size_t text_bytes_ = 0;
  std::deque<Slot> slots_;
  std::vector<Slot*> free_;
  std::vector<Entry> entries_;
  // How many of them, from the first, are in order.
  size_t sorted_ = 0;
};

}  // namespace penstock
