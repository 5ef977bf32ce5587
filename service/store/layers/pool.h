#pragma once

#include <deque>
#include <vector>

namespace penstock {

// Objects that are used again and again, and keep their memory and their address. One thread owns
// it.
template <typename T>
class Pool {
 public:
  T& Take() {
    if (spare_.empty()) return all_.emplace_back();
    T& taken = *spare_.back();
    spare_.pop_back();
    return taken;
  }

  void GiveBack(T& item) { spare_.push_back(&item); }

 private:
  std::deque<T> all_;
  std::vector<T*> spare_;
};

}  // namespace penstock
