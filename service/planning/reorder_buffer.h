#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <future>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "service/planning/request.h"

namespace penstock {

// Holds copies of the latest requests, and gives them back in order of time and then of line.
// The sink runs on one thread at a time, which may be another, so that reading and deciding
// overlap.
class ReorderBuffer {
 public:
  static constexpr size_t kMaxTextBytes = size_t{64} << 20;

  using Sink = absl::FunctionRef<void(Request&)>;

  // A request finds its place if it is fewer than `depth` lines from it. `sink` must outlive this.
  ReorderBuffer(size_t depth, Sink sink)
      : capacity_(depth + (depth / (kShares - 1))), sink_(sink) {}

  // The names of the request's attributes are not copied.
  void Push(const Request& request);

  // Returns when the sink has had every request.
  void Flush();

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
    size_t bytes;
  };

  // A full buffer lets go of one share at once. Sorting that many nearly ordered entries costs a
  // fraction of what a heap would, and tells which slots to fetch ahead.
  static constexpr size_t kShares = 8;

  void Sort();
  void Release(size_t count);
  void Deliver() const;
  void AwaitDelivery();

  size_t capacity_;
  Sink sink_;
  size_t text_bytes_ = 0;
  std::deque<Slot> slots_;
  std::vector<Slot*> free_;
  std::vector<Entry> entries_;
  // How many of them, from the first, are in order.
  size_t sorted_ = 0;
  // With the sink until `delivery_` is ready. That comes last, because its destructor waits.
  std::vector<Entry> released_;
  std::future<void> delivery_;
};

}  // namespace penstock
