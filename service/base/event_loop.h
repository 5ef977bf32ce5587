#pragma once

#include <memory>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "service/base/time.h"

struct event_base;

namespace penstock {

// A libevent loop. Whatever is registered on it belongs to the thread that
// calls Run, and must be destroyed before the loop is. A descriptor that it watches must have no
// duplicate.
class EventLoop {
 public:
  using Task = absl::AnyInvocable<void()>;

  EventLoop();
  ~EventLoop();

  // Handles events until Stop.
  void Run();

  // Makes Run return, after the tasks posted so far. Any thread may call it.
  void Stop();

  // Runs `task` on the loop, in order, never inline. Any thread may call it.
  void Post(Task task);

  // Posts `task` and waits until it has run. Not for the loop's own thread.
  void PostAndWait(absl::FunctionRef<void()> task);

  event_base* base() const;

 private:
  friend class Timer;
  struct State;
  std::unique_ptr<State> state_;
};

// A callback that its loop runs later. Destroying the timer cancels it; the
// callback may do so. Only the loop's thread may use it.
class Timer {
 public:
  Timer(EventLoop& loop, EventLoop::Task callback);
  ~Timer();

  // Fires once, no sooner than `delay` from now. Replaces an earlier start.
  void Start(Micros delay);

  // Fires once, after the events that are ready in this turn of the loop.
  void StartAtEndOfTurn();

  void Cancel();
  bool pending() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace penstock
