#include "pacer.h"

namespace penstock::client {

bool Sleep(Seconds pause, const std::stop_token& stop) {
  if (pause > Seconds::zero()) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stop, pause, [] { return false; });
  }
  return !stop.stop_requested();
}

bool Pacer::TakeTurn(const LaneName& name, Seconds interval, Seconds catch_up,
                     const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  Sweep();
  Lane& lane = lanes_[name];
  const auto place = lane.queue.emplace(lane.queue.end());
  place->wait(lock, stop, [&] { return place == lane.queue.begin(); });
  const Seconds pause = lane.due - std::chrono::steady_clock::now();
  if (pause > Seconds::zero()) place->wait_for(lock, stop, pause, [] { return false; });

  const bool taken = !stop.stop_requested();
  if (taken) {
    const Time now = std::chrono::steady_clock::now();
    lane.due = (now - lane.due > catch_up ? now : lane.due) + interval;
  }
  lane.queue.erase(place);
  if (!lane.queue.empty()) lane.queue.front().notify_one();
  return taken;
}

void Pacer::Sweep() {
  constexpr size_t kMinSweep = 64;
  if (lanes_.size() < sweep_at_) return;
  const Time now = std::chrono::steady_clock::now();
  std::erase_if(lanes_, [now](const auto& entry) {
    return entry.second.queue.empty() && entry.second.due < now;
  });
  sweep_at_ = (2 * lanes_.size()) + kMinSweep;
}

}  // namespace penstock::client
