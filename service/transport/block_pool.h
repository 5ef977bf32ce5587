#pragma once

#include <nghttp2/nghttp2.h>

#include <array>
#include <cstddef>

namespace penstock::transport {

// An allocator for nghttp2 that recycles small blocks. nghttp2 takes five or
// more for each call and frees them a batch at a time, which overflows malloc's
// thread cache. Belongs to one thread, and must outlive its sessions.
class BlockPool {
 public:
  BlockPool();
  BlockPool(const BlockPool&) = delete;
  BlockPool& operator=(const BlockPool&) = delete;
  ~BlockPool();

  nghttp2_mem* allocator() { return &allocator_; }

 private:
  struct Block;
  struct Shelf {
    Block* top = nullptr;
    size_t count = 0;
  };

  // Shelf N has blocks of N steps.
  static constexpr size_t kStepBytes = 64;
  static constexpr size_t kShelves = 8;

  static void* Allocate(size_t bytes, void* pool);
  static void* AllocateZeroed(size_t count, size_t bytes, void* pool);
  static void* Reallocate(void* memory, size_t bytes, void* pool);
  static void Free(void* memory, void* pool);

  nghttp2_mem allocator_;
  std::array<Shelf, kShelves> shelves_;
};

}  // namespace penstock::transport
