#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <future>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "service/planning/lookahead.h"
#include "service/planning/request.h"

namespace penstock {

// Holds copies of the latest requests, and gives them back in order of time and then of line.
// The sink runs on one thread at a time, which may be another, so that reading and deciding
// overlap.
class ReorderBuffer {
 public:
  static constexpr size_t kMaxTextBytes = size_t{64} << 20;

  using Sink = absl::FunctionRef<void(Request&)>;

  // A request finds its place if it is fewer than `depth` lines from it. `sink` must outlive this,
  // and so must `lookahead`, which may be null.
  ReorderBuffer(size_t depth, Sink sink, Lookahead* lookahead)
      : capacity_(depth + (depth / (kShares - 1))), sink_(sink), lookahead_(lookahead) {}

  // The names of the request's attributes are not copied.
  void Push(const Request& request);

  // Returns when the sink has had every request.
  void Flush();

 private:
  // A request but for its time, in little room: so many are held that they do not stay in the
  // cache.
  struct Slot {
    void Store(const Request& request);
    // The result points into this.
    Request Load(Micros at) const;
    void Prefetch() const;
    size_t bytes() const { return text.size() + (attributes.size() * sizeof(Attribute)); }

    int64_t line = 0;
    int64_t cost = 0;
    std::optional<Micros> duration;
    // Of the key, address, method and path, which begin `text`. The attributes' values follow.
    std::array<uint32_t, 4> sizes{};
    std::vector<Attribute> attributes;
    absl::InlinedVector<char, 80> text;
  };
  struct Entry {
    Micros at;
    Slot* slot;
    size_t bytes;
  };

  // A full buffer lets go of one share at once. Sorting that many nearly ordered entries costs a
  // fraction of what a heap would, and tells which slots to fetch ahead.
  static constexpr size_t kShares = 8;

  // Shows `visit` each request in turn, until it returns false.
  template <typename Visitor>
  static void ForEach(std::span<const Entry> entries, Visitor visit);

  void Sort();
  void Release(size_t count);
  void PrepareWhileWaiting(std::span<const Entry> entries);
  void Deliver() const;
  void AwaitDelivery();

  size_t capacity_;
  Sink sink_;
  Lookahead* lookahead_;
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
