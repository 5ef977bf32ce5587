#include "service/base/event_loop.h"

#include <gtest/gtest.h>

#include <chrono>
#include <memory>
#include <string>
#include <thread>

namespace penstock {
namespace {

using std::chrono_literals::operator""h;
using std::chrono_literals::operator""ms;

TEST(EventLoopTest, RunsTasksInOrderBeforeItStops) {
  EventLoop loop;
  int next = 0;
  std::thread runner([&] { loop.Run(); });
  for (int i = 0; i < 10'000; ++i) loop.Post([&next, i] { next += next == i ? 1 : 0; });
  loop.Stop();
  runner.join();
  EXPECT_EQ(next, 10'000);
}

TEST(TimerTest, FiresInOrderAndNeverEarly) {
  EventLoop loop;
  std::string fired;
  Timer cancelled(loop, [&] { fired += "cancelled "; });
  Timer postponed(loop, [&] { fired += "postponed "; });
  Timer soon(loop, [&] { fired += "soon "; });
  Timer now(loop, [&] { fired += "now "; });
  Timer last(loop, [&] { loop.Stop(); });
  const auto start = std::chrono::steady_clock::now();
  postponed.Start(1ms);
  postponed.Start(kNever);
  cancelled.Start(1ms);
  cancelled.Cancel();
  now.Start(1h);
  now.StartAtEndOfTurn();
  soon.Start(2ms);
  last.Start(9ms);
  loop.Run();
  EXPECT_GE(std::chrono::steady_clock::now() - start, 9ms);
  EXPECT_EQ(fired, "now soon ");
  EXPECT_TRUE(postponed.pending());
  EXPECT_FALSE(cancelled.pending() || now.pending() || soon.pending());
}

TEST(TimerTest, ACallbackMayDestroyItsOwnTimerAndOneThatIsDue) {
  EventLoop loop;
  std::string fired;
  std::unique_ptr<Timer> first;
  auto second = std::make_unique<Timer>(loop, [&] { fired += "second"; });
  first = std::make_unique<Timer>(loop, [&, capture = std::string(100, 'c')] {
    first.reset();
    second.reset();
    fired += capture;
    loop.Stop();
  });
  first->Start(0ms);
  second->Start(0ms);
  loop.Run();
  EXPECT_EQ(fired, std::string(100, 'c'));
}

}  // namespace
}  // namespace penstock
