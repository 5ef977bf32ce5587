#pragma once

#include <nghttp2/nghttp2.h>

#include <array>
#include <cstddef>

namespace penstock::rpc {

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
  struct FreeList {
    Block* head = nullptr;
    size_t count = 0;
  };

  // Free list N has blocks of N times 64 bytes.
  static constexpr size_t kFreeLists = 8;

  static void* Allocate(size_t bytes, void* pool);
  static void* AllocateZeroed(size_t count, size_t bytes, void* pool);
  static void* Reallocate(void* memory, size_t bytes, void* pool);
  static void Free(void* memory, void* pool);

  nghttp2_mem allocator_;
  std::array<FreeList, kFreeLists> free_lists_;
};

}  // namespace penstock::rpc
