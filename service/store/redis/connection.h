#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <future>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "service/base/event_loop.h"
#include "service/store/redis/config.h"
#include "service/store/redis/lookup.h"
#include "service/store/redis/reply.h"

struct redisAsyncContext;

namespace penstock {

// The arguments of a command, its name among them, encoded for the wire.
class CommandArgs {
 public:
  CommandArgs() = default;
  CommandArgs(std::initializer_list<std::string_view> arguments);

  void Add(std::string_view argument);
  void Add(const CommandArgs& arguments);
  void Clear();

  size_t count() const { return count_; }
  std::string_view encoded() const { return encoded_; }

 private:
  size_t count_ = 0;
  std::string encoded_;
};

// Pipelined commands to one server, through hiredis. It never blocks, and can be opened again and
// again. The connection fails when the server has owed a reply for a second longer than the
// config's timeout. It pings an idle server so as to notice.
class Connection {
 public:
  // Gets null if the connection failed before the reply came.
  using OnReply = absl::AnyInvocable<void(const redisReply*)>;

  // These and OnReply never run inside Open or Send. They may use the connection in any way but to
  // poll or destroy it.
  struct Callbacks {
    // The server has answered and accepted the login, so commands may be sent.
    absl::AnyInvocable<void()> on_ready;
    // The connection has closed. Runs before the callbacks of the commands that were lost.
    absl::AnyInvocable<void(const std::string& problem)> on_failure;
  };

  Connection(EventLoop& loop, const RedisConfig& config, Callbacks callbacks);
  ~Connection();

  // Tries each IP address of the host until one answers. The connection must be closed.
  void Open(const RedisAddress& address, const RedisLogin& login);
  // Drops the callbacks that are still due.
  void Close();
  // Closes the connection because the server is unfit. The next Open prefers another IP address.
  void Fail(std::string_view problem);

  // Sends `head` and then `tail` as one command, at the end of this turn of the loop. The
  // connection must be ready.
  void Send(const CommandArgs& head, const CommandArgs& tail, OnReply on_reply);
  void Send(const CommandArgs& command, OnReply on_reply) {
    Send(command, {}, std::move(on_reply));
  }

  // Handles at once the replies that have arrived.
  void Poll();

  bool is_ready() const { return state_ == State::kReady; }
  bool is_idle() const { return awaited_.empty(); }
  const RedisAddress& address() const { return address_; }

 private:
  enum class State : uint8_t { kClosed, kLookingUp, kConnecting, kReady };

  static void OnHiredisReply(redisAsyncContext* context, void* reply, void* unused);
  static void OnHiredisClosed(redisAsyncContext* context);

  void CheckLookup();
  void ConnectToNext();
  void OnGreeting(const redisReply& reply);
  void Flush();
  void Watch();
  void OnLost(std::string_view problem);
  void FreeContext();

  EventLoop& loop_;
  const RedisConfig& config_;
  Callbacks callbacks_;
  Timer check_lookup_;
  Timer flush_;
  Timer watch_;

  State state_ = State::kClosed;
  RedisAddress address_;
  RedisLogin login_;
  // A lookup that is too slow for one Open goes on, and serves the next.
  std::map<RedisAddress, std::future<Lookup>> lookups_;
  // The IP addresses that this Open has yet to try.
  std::deque<std::string> untried_;
  std::string last_tried_;
  bool avoid_last_tried_ = false;

  redisAsyncContext* context_ = nullptr;
  std::string command_;
  std::deque<OnReply> awaited_;
  // Ticks are counted, and not time, so that a stall of this process is not the server's silence.
  int64_t silent_ticks_ = 0;
};

}  // namespace penstock
