#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "service/base/event_loop.h"
#include "service/store/redis/config.h"
#include "service/store/redis/reply.h"
#include "service/store/redis/socket.h"

struct redisReader;
struct redisReply;

namespace penstock {

// The words of a command, encoded for the wire.
class CommandArgs {
 public:
  CommandArgs() = default;
  CommandArgs(std::initializer_list<std::string_view> words);

  void Add(std::string_view word);
  void Add(const CommandArgs& words);
  void Clear();

  size_t count() const { return count_; }
  std::string_view encoded() const { return encoded_; }

 private:
  size_t count_ = 0;
  std::string encoded_;
};

// Pipelined commands to one server. It fails when the server has owed a reply for a second
// longer than the config's timeout, and pings an idle server so as to notice.
class Connection {
 public:
  // Gets null if the connection failed first.
  using OnReply = absl::AnyInvocable<void(const redisReply*)>;
  // Runs before the callbacks of the commands that were lost.
  using OnFailure = absl::AnyInvocable<void(const std::string& problem)>;

  // Callbacks may use the connection in any way but to destroy it.
  Connection(EventLoop& loop, const RedisConfig& config, Resolver& resolver, OnFailure on_failure);

  // Only while closed. Commands may follow at once.
  void Open(const RedisAddress& address, const RedisLogin& login);
  // Only while idle.
  void Close();
  void Fail(std::string_view problem);

  // Only while open. The command is `head` and then `tail`. `on_reply` never runs inline.
  void Send(const CommandArgs& head, const CommandArgs& tail, OnReply on_reply);
  void Send(const CommandArgs& command, OnReply on_reply) {
    Send(command, {}, std::move(on_reply));
  }

  // Handles at once the replies that have arrived.
  void Poll() { socket_.Poll(); }

  bool is_open() const { return reader_ != nullptr; }
  bool is_idle() const { return awaited_.empty(); }
  const RedisAddress& address() const { return address_; }

 private:
  void OnData(std::string_view bytes);
  void Watch();

  const int64_t most_silent_ticks_;
  OnFailure on_failure_;
  Socket socket_;
  Timer watch_;

  RedisAddress address_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
  std::deque<OnReply> awaited_;
  // Ticks are counted, and not time, so that a stall of this process is not the server's silence.
  int64_t silent_ticks_ = 0;
};

}  // namespace penstock
