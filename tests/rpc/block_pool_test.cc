#include "service/rpc/block_pool.h"

#include <gtest/gtest.h>

#include <cstddef>
#include <cstring>
#include <string_view>

namespace penstock::rpc {
namespace {

class BlockPoolTest : public testing::Test {
 protected:
  char* Allocate(size_t bytes) { return static_cast<char*>(memory_.malloc(bytes, &pool_)); }
  void Free(char* block) { memory_.free(block, &pool_); }

  BlockPool pool_;
  nghttp2_mem& memory_ = *pool_.allocator();
};

TEST_F(BlockPoolTest, KeepsTheBytesOfABlockThatGrows) {
  char* block = Allocate(4);
  std::memcpy(block, "abc", 4);
  block = static_cast<char*>(memory_.realloc(block, 1000, &pool_));
  EXPECT_EQ(std::string_view(block), "abc");
  Free(block);
}

#if __has_feature(address_sanitizer)

TEST_F(BlockPoolTest, LetsAsanSeeAUseAfterFree) {
  char* block = Allocate(100);
  Free(block);
  EXPECT_DEATH(*block = 1, "heap-use-after-free");
}

TEST_F(BlockPoolTest, LetsAsanSeeAnOverrun) {
  char* block = Allocate(100);
  EXPECT_DEATH(block[100] = 1, "heap-buffer-overflow");
  Free(block);
}

#else

TEST_F(BlockPoolTest, RecyclesABlockForAnotherOfAboutItsSize) {
  char* first = Allocate(100);
  Free(first);
  char* second = Allocate(128);
  EXPECT_EQ(second, first);
  Free(second);
}

#endif

}  // namespace
}  // namespace penstock::rpc
