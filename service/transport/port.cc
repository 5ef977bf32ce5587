#include "service/transport/port.h"

#include <future>
#include <utility>

namespace penstock::transport {

void RunOn(EventLoop& loop, absl::FunctionRef<void()> task) {
  std::promise<void> promise;
  const std::future<void> done = promise.get_future();
  loop.Post([task, promise = std::move(promise)]() mutable {
    task();
    promise.set_value();
  });
  done.wait();
}

void RunOnEachWorker(const Crew& crew, absl::FunctionRef<void(size_t)> task) {
  for (size_t index = 0; index < crew.workers.size(); ++index) {
    RunOn(crew.workers[index]->loop(), [task, index] { task(index); });
  }
}

}  // namespace penstock::transport
