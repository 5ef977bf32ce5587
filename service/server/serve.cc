#include "service/server/serve.h"

#include <event2/event.h>
#include <malloc.h>

#include <csignal>
#include <memory>

#include "absl/log/log.h"
#include "service/base/event_loop.h"
#include "service/server/server.h"

namespace penstock {
namespace {

// Runs a callback on a loop each time that a signal arrives.
class SignalHandler {
 public:
  SignalHandler(EventLoop& loop, int signal, EventLoop::Task callback)
      : callback_(std::move(callback)),
        event_(evsignal_new(loop.base(), signal, &Handle, this), &event_free) {
    evsignal_add(event_.get(), nullptr);
  }

 private:
  static void Handle(evutil_socket_t /*signal*/, int16_t /*what*/, void* self) {
    static_cast<SignalHandler*>(self)->callback_();
  }

  EventLoop::Task callback_;
  std::unique_ptr<event, decltype(&event_free)> event_;
};

void PrepareProcess() {
  // A peer that has gone, or a full disk, is an error to handle and not a reason to die.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Left alone, glibc raises this as large blocks are freed, and the tables that
  // shards outgrow then stay resident.
  constexpr int kMapFromBytes = 32 << 10;
  mallopt(M_MMAP_THRESHOLD, kMapFromBytes);
}

}  // namespace

absl::Status Serve(const ServeOptions& options) {
  PrepareProcess();
  EventLoop loop;
  Server server(options, loop);

  Timer drained(loop, [&] { loop.Stop(); });
  const SignalHandler hang_up(loop, SIGHUP, [&] { server.Reload(); });
  const SignalHandler interrupt(loop, SIGINT, [&] { loop.Stop(); });
  const SignalHandler terminate(loop, SIGTERM, [&] {
    if (drained.pending()) return;
    LOG(INFO) << "Draining";
    server.FailHealthChecks();
    drained.Start(options.drain);
  });

  if (absl::Status started = server.Start(); !started.ok()) return started;
  loop.Run();
  return server.Stop();
}

}  // namespace penstock
