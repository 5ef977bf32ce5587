#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "service/tools/simulate/request.h"

namespace penstock {

// Holds copies of the latest requests, and gives them to a sink in order of time and then of line.
class ReorderBuffer {
 public:
  static constexpr size_t kMaxTextBytes = size_t{64} << 20;

  using Sink = absl::FunctionRef<void(Request&)>;

  // A request finds its place if it is fewer than `depth` lines from it. `sink` must outlive this.
  ReorderBuffer(size_t depth, Sink sink) : depth_(depth), sink_(sink) {}

  // The names of the request's attributes are not copied.
  void Push(const Request& request);

  // Gives the sink every request that is still held.
  void Flush();

 private:
  struct Copy {
    size_t bytes() const { return text.size() + (attributes.size() * sizeof(Attribute)); }

    // Points into the other two.
    Request request;
    std::vector<Attribute> attributes;
    std::string text;
  };

  void ReleaseEarliest();

  const size_t depth_;
  Sink sink_;
  std::multimap<Micros, Copy> held_;
  size_t held_bytes_ = 0;
};

}  // namespace penstock
