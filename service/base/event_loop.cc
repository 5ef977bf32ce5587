#include "service/base/event_loop.h"

#include <event2/event.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/log/check.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace penstock {
namespace {

using Deadline = std::chrono::steady_clock::time_point;

// Only its own thread touches a base, so it needs no locks. The changelist merges a turn's
// epoll_ctl calls.
event_base* NewBase() {
  event_config* config = event_config_new();
  event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV |
                                    EVENT_BASE_FLAG_EPOLL_USE_CHANGELIST);
  event_base* base = event_base_new_with_config(config);
  event_config_free(config);
  CHECK(base != nullptr) << "cannot create an event loop";
  return base;
}

// Owns an eventfd or a timerfd, and runs a task whenever it has counted.
class CounterWatch {
 public:
  CounterWatch(event_base* base, int fd, EventLoop::Task task)
      : fd_(fd),
        task_(std::move(task)),
        event_(event_new(base, fd, EV_READ | EV_PERSIST, &OnReadable, this)) {
    CHECK(fd >= 0) << "cannot create an event loop: out of descriptors";
    event_add(event_, nullptr);
  }
  CounterWatch(const CounterWatch&) = delete;
  CounterWatch& operator=(const CounterWatch&) = delete;
  ~CounterWatch() {
    event_free(event_);
    close(fd_);
  }

  int fd() const { return fd_; }

 private:
  static void OnReadable(int fd, int16_t /*events*/, void* self) {
    eventfd_t count = 0;
    eventfd_read(fd, &count);
    static_cast<CounterWatch*>(self)->task_();
  }

  int fd_;
  EventLoop::Task task_;
  event* event_;
};

}  // namespace

// Timers share one timerfd, which is set only when it must ring sooner.
// libevent's own are either milliseconds off or cost a system call each turn.
struct EventLoop::State {
  using Schedule = std::multimap<Deadline, event*>;

  void RunPosted() {
    {
      const absl::MutexLock lock(mutex);
      running.swap(posted);
    }
    for (Task& task : running) std::exchange(task, nullptr)();
    running.clear();
  }

  void RingBy(Deadline deadline) {
    if (deadline >= rings_at) return;
    rings_at = deadline;
    const itimerspec setting = {
        .it_value = absl::ToTimespec(absl::FromChrono(deadline.time_since_epoch()))};
    timerfd_settime(alarm.fd(), TFD_TIMER_ABSTIME, &setting, nullptr);
  }

  // A timer leaves the schedule as it fires, later in this turn.
  void ActivateDue() {
    rings_at = Deadline::max();
    const auto later = schedule.upper_bound(std::chrono::steady_clock::now());
    for (auto due = schedule.begin(); due != later; ++due) {
      event_active(due->second, EV_TIMEOUT, 0);
    }
    if (later != schedule.end()) RingBy(later->first);
  }

  std::unique_ptr<event_base, decltype(&event_base_free)> base{NewBase(), &event_base_free};
  CounterWatch wake{base.get(), eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), [this] { RunPosted(); }};
  CounterWatch alarm{base.get(), timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
                     [this] { ActivateDue(); }};
  Schedule schedule;
  Deadline rings_at = Deadline::max();
  std::vector<Task> running;
  absl::Mutex mutex;
  std::vector<Task> posted ABSL_GUARDED_BY(mutex);
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}

EventLoop::~EventLoop() = default;

void EventLoop::Run() { event_base_dispatch(base()); }

void EventLoop::Stop() {
  Post([this] { event_base_loopbreak(base()); });
}

void EventLoop::Post(Task task) {
  // The wake-up is under the lock too: once the task can run, its effect may
  // lead another thread to destroy the loop.
  const absl::MutexLock lock(state_->mutex);
  state_->posted.push_back(std::move(task));
  if (state_->posted.size() == 1) eventfd_write(state_->wake.fd(), 1);
}

void EventLoop::PostAndWait(absl::FunctionRef<void()> task) {
  std::promise<void> promise;
  const std::future<void> done = promise.get_future();
  Post([task, promise = std::move(promise)]() mutable {
    task();
    promise.set_value();
  });
  done.wait();
}

event_base* EventLoop::base() const { return state_->base.get(); }

struct Timer::State {
  using Schedule = EventLoop::State::Schedule;

  static void Fire(int /*fd*/, int16_t /*events*/, void* argument) {
    auto* state = static_cast<State*>(argument);
    state->Unschedule();
    std::unique_ptr<State> keeper;
    state->keeper = &keeper;
    state->callback();
    state->keeper = nullptr;
  }

  void Unschedule() {
    if (position) spare = loop->schedule.extract(*position);
    position.reset();
  }

  EventLoop::State* loop = nullptr;
  EventLoop::Task callback;
  event* firing = nullptr;
  std::optional<Schedule::iterator> position;
  // Reused, so that a restart allocates nothing.
  Schedule::node_type spare;
  // Set while the callback runs. Takes this state if it destroys the timer.
  std::unique_ptr<State>* keeper = nullptr;
};

Timer::Timer(EventLoop& loop, EventLoop::Task callback) : state_(std::make_unique<State>()) {
  state_->loop = loop.state_.get();
  state_->callback = std::move(callback);
  state_->firing = event_new(loop.base(), -1, 0, &State::Fire, state_.get());
}

Timer::~Timer() {
  state_->Unschedule();
  event_free(state_->firing);
  if (auto* keeper = state_->keeper) *keeper = std::move(state_);
}

void Timer::Start(Micros delay) {
  constexpr Micros kLongest = std::chrono::years(100);
  const Deadline deadline =
      std::chrono::steady_clock::now() + std::clamp(delay, Micros::zero(), kLongest);
  Cancel();
  State::Schedule& schedule = state_->loop->schedule;
  if (state_->spare) {
    state_->spare.key() = deadline;
    state_->position = schedule.insert(std::move(state_->spare));
  } else {
    state_->position = schedule.emplace(deadline, state_->firing);
  }
  state_->loop->RingBy(deadline);
}

void Timer::StartAtEndOfTurn() {
  state_->Unschedule();
  event_active(state_->firing, EV_TIMEOUT, 0);
}

void Timer::Cancel() {
  state_->Unschedule();
  event_del(state_->firing);
}

bool Timer::pending() const {
  return state_->position.has_value() || event_pending(state_->firing, EV_TIMEOUT, nullptr) != 0;
}

}  // namespace penstock
