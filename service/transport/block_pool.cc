#include "service/transport/block_pool.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "absl/base/config.h"

namespace penstock::transport {
namespace {

#ifdef ABSL_HAVE_ADDRESS_SANITIZER
// Recycling would hide a use after free.
constexpr size_t kMaxBlocksPerShelf = 0;
#else
constexpr size_t kMaxBlocksPerShelf = 1024;
#endif

}  // namespace

// The caller's memory follows it.
struct BlockPool::Block {
  size_t steps;
  Block* below;
};

BlockPool::BlockPool() : allocator_{this, &Allocate, &Free, &AllocateZeroed, &Reallocate} {}

BlockPool::~BlockPool() {
  for (Shelf& shelf : shelves_) {
    while (shelf.top != nullptr) operator delete(std::exchange(shelf.top, shelf.top->below));
  }
}

void* BlockPool::Allocate(size_t bytes, void* pool) {
  const size_t steps = (bytes + kStepBytes - 1) / kStepBytes;
  if (steps < kShelves) {
    Shelf& shelf = static_cast<BlockPool*>(pool)->shelves_[steps];
    if (shelf.top != nullptr) {
      --shelf.count;
      return std::exchange(shelf.top, shelf.top->below) + 1;
    }
  }
  return new (operator new(sizeof(Block) + steps * kStepBytes)) Block{.steps = steps} + 1;
}

void* BlockPool::AllocateZeroed(size_t count, size_t bytes, void* pool) {
  return std::memset(Allocate(count * bytes, pool), 0, count * bytes);
}

void* BlockPool::Reallocate(void* memory, size_t bytes, void* pool) {
  void* moved = Allocate(bytes, pool);
  if (memory != nullptr) {
    const Block* block = static_cast<Block*>(memory) - 1;
    std::memcpy(moved, memory, std::min(bytes, block->steps * kStepBytes));
    Free(memory, pool);
  }
  return moved;
}

void BlockPool::Free(void* memory, void* pool) {
  if (memory == nullptr) return;
  Block* block = static_cast<Block*>(memory) - 1;
  if (block->steps < kShelves) {
    Shelf& shelf = static_cast<BlockPool*>(pool)->shelves_[block->steps];
    if (shelf.count != kMaxBlocksPerShelf) {
      ++shelf.count;
      block->below = std::exchange(shelf.top, block);
      return;
    }
  }
  operator delete(block);
}

}  // namespace penstock::transport
