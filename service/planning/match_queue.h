#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/base/optimization.h"
#include "service/limiter/decision.h"

namespace penstock {

// Decisions that are prepared but not yet decided, packed end to end so that they are cheap to pass
// to another core. It keeps only their charges, their rules and the rules that they skipped.
class alignas(ABSL_CACHELINE_SIZE) MatchQueue {
 public:
  bool empty() const { return next_ == ends_.size(); }
  // Whether it holds several megabytes, which is as much as it should.
  bool full() const;

  void Push(const Decision& decision);

  // Makes `decision` ready for Limiter::Decide as the oldest one. The queue must not be empty.
  void Pop(Decision& decision);

  // Keeps its memory.
  void Clear();

 private:
  // Where one decision's parts end.
  struct End {
    uint32_t charges = 0;
    uint32_t skipped = 0;
  };

  std::vector<Charge> charges_;
  std::vector<const Rule*> rules_;
  std::vector<const Rule*> skipped_;
  std::vector<End> ends_;
  size_t next_ = 0;
};

}  // namespace penstock
