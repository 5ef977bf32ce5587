// Each sanitizer catches a planted fault, and TSan accepts code that Abseil's locks protect.

#include <climits>
#include <memory>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "gtest/gtest.h"

namespace penstock {
namespace {

template <typename Work>
void RunOnTwoThreads(Work work) {
  const std::jthread first(work);
  const std::jthread second(work);
}

TEST(Sanitizers, AcceptAMapUnderAMutex) {
  absl::Mutex mutex;
  absl::flat_hash_map<int, int> counts;
  RunOnTwoThreads([&] {
    for (int key = 0; key < 1000; ++key) {
      const absl::MutexLock lock(mutex);
      ++counts[key];
    }
  });
  EXPECT_EQ(counts[999], 2);
}

TEST(Sanitizers, AcceptAHandoverByNotification) {
  absl::Notification written;
  int value = 0;
  const std::jthread writer([&] {
    value = 1;
    written.Notify();
  });
  written.WaitForNotification();
  EXPECT_EQ(value, 1);
}

#ifdef __SANITIZE_ADDRESS__
TEST(SanitizersDeathTest, CatchAWritePastTheEnd) {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): the planted fault needs a bare array.
  const auto values = std::make_unique<int[]>(4);
  EXPECT_DEATH(values.get()[4] = 1, "heap-buffer-overflow.*sanitizers_test.cc");
}

TEST(SanitizersDeathTest, CatchSignedOverflow) {
  int value = INT_MAX;
  EXPECT_DEATH(EXPECT_NE(value + 1, 0), "signed integer overflow");
}
#endif

#ifdef __SANITIZE_THREAD__
TEST(SanitizersDeathTest, CatchARaceUnderDifferentMutexes) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  int count = 0;
  const auto race = [&] {
    thread_local absl::Mutex own;
    for (int round = 0; round < 100'000; ++round) {
      const absl::MutexLock lock(own);
      ++count;
    }
  };
  EXPECT_DEATH(for (int attempt = 0; attempt < 100; ++attempt) RunOnTwoThreads(race), "data race");
}
#endif

}  // namespace
}  // namespace penstock
