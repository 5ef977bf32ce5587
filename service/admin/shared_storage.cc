#include <optional>
#include <thread>
#include <utility>

#include "absl/log/log.h"
#include "absl/synchronization/notification.h"
#include "service/admin/override_storage.h"
#include "service/base/event_loop.h"
#include "service/store/redis/shared_map.h"

namespace penstock {
namespace {

// Start-up waits this long, so that a new instance admits no banned key.
constexpr absl::Duration kFirstAnswerWait = absl::Seconds(1);

// The map has a thread of its own, because showing a change waits for the workers.
class SharedStorage final : public OverrideStorage {
 public:
  explicit SharedStorage(RedisConfig config)
      : config_(std::move(config)), thread_([this] { loop_.Run(); }) {}

  ~SharedStorage() override {
    loop_.Post([this] { map_.reset(); });
    loop_.Stop();
    thread_.join();
  }

  absl::Status Open(OnChange on_change) override {
    on_change_ = std::move(on_change);
    loop_.Post([this] {
      // The name carries the version of the entries' format.
      map_.emplace(loop_, config_, "overrides-1", [this](const Entries& entries) {
        on_change_(entries);
        if (!reached_.HasBeenNotified()) reached_.Notify();
      });
    });
    if (!reached_.WaitForNotificationWithTimeout(kFirstAnswerWait)) {
      LOG(WARNING) << "No override or ban is in force until the shared store answers";
    }
    return absl::OkStatus();
  }

  absl::Status Write(const Changes& changes) override {
    for (const auto& [key, value] : changes) {
      if (absl::Status status = WriteOne(key, value); !status.ok()) return status;
    }
    return absl::OkStatus();
  }

 private:
  absl::Status WriteOne(const std::string& key, const std::optional<std::string>& value) {
    absl::Status result;
    absl::Notification finished;
    loop_.Post([&] {
      SharedMap::Done done = [&](absl::Status status) {
        result = std::move(status);
        finished.Notify();
      };
      if (value) {
        map_->Set(key, *value, std::move(done));
      } else {
        map_->Erase(key, std::move(done));
      }
    });
    finished.WaitForNotification();
    return result;
  }

  const RedisConfig config_;
  OnChange on_change_;
  absl::Notification reached_;
  EventLoop loop_;
  // Belongs to the loop.
  std::optional<SharedMap> map_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<OverrideStorage> SharedOverrideStorage(RedisConfig config) {
  return std::make_unique<SharedStorage>(std::move(config));
}

}  // namespace penstock
