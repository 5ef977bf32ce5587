#include "service/algorithms/bucket.h"

namespace penstock {

void Marks::Insert(size_t index, Mark mark) {
  marks_.insert(marks_.begin() + dropped_ + index, mark);
}

void Marks::Erase(size_t index) {
  marks_.erase(marks_.begin() + dropped_ + index);
  if (dropped_ == marks_.size()) Clear();
}

void Marks::DropFront(size_t count) {
  dropped_ += count;
  if (dropped_ * 2 < marks_.size()) return;
  marks_.erase(marks_.begin(), marks_.begin() + dropped_);
  dropped_ = 0;
  if (marks_.size() * 4 < marks_.capacity()) marks_.shrink_to_fit();
}

size_t Marks::heap_bytes() const {
  return marks_.capacity() > kInline ? marks_.capacity() * sizeof(Mark) : 0;
}

void ShiftSteadyTimes(Bucket& bucket, Micros ahead) {
  if (bucket.full_at == Micros::zero()) return;
  bucket.written_at += ahead;
  if (bucket.algorithm == Algorithm::kFixedWindow) return;
  bucket.full_at += ahead;
  for (size_t i = 0; i < bucket.marks.view().size(); ++i) bucket.marks[i].at += ahead;
}

}  // namespace penstock
