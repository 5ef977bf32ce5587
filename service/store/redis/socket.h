#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "service/base/event_loop.h"
#include "service/store/redis/config.h"

struct addrinfo;
struct event;
struct evdns_base;
struct ssl_st;

namespace penstock {

// Looks up names on one loop. It must outlive the sockets that use it.
class Resolver {
 public:
  explicit Resolver(EventLoop& loop);
  evdns_base* base() const { return base_.get(); }

 private:
  std::unique_ptr<evdns_base, void (*)(evdns_base*)> base_;
};

// A client's byte stream that never blocks: it resolves, connects, and speaks TLS if the config
// says so. It can be opened again and again.
//
// A bufferevent would hold each write until the next turn of the loop, read 4 KiB a turn, and
// give no way to read what has arrived before a timeout is declared.
class Socket {
 public:
  // Both may close or reopen the socket, but not destroy it. It is closed before `on_error`.
  struct Callbacks {
    absl::AnyInvocable<void(std::string_view bytes)> on_data;
    absl::AnyInvocable<void(std::string_view problem)> on_error;
  };

  Socket(EventLoop& loop, const RedisConfig& config, Resolver& resolver, Callbacks callbacks);
  ~Socket();

  // Calls nothing back before it returns.
  void Open(const RedisAddress& address);
  void Close();

  // What is appended is sent at the end of this turn of the loop, or once connected.
  std::string& output();

  // Does at once whatever reading and writing is possible.
  void Poll();

 private:
  enum class State : uint8_t { kClosed, kResolving, kConnecting, kOpen };
  struct Lookup;

  void Resolve();
  void ConnectToNext(int last_error);
  bool Connect(const addrinfo& address);
  void FinishConnecting();
  void Read();
  void Write();
  // The bytes moved, zero if it would block, or less once it has failed the socket.
  ptrdiff_t Checked(ptrdiff_t result);
  void Fail(const std::string& problem);
  void CloseDescriptor();

  EventLoop& loop_;
  const RedisConfig& config_;
  Resolver& resolver_;
  Callbacks callbacks_;
  Timer end_of_turn_;

  State state_ = State::kClosed;
  RedisAddress address_;
  Lookup* lookup_ = nullptr;
  std::unique_ptr<addrinfo, void (*)(addrinfo*)> candidates_;
  const addrinfo* next_candidate_ = nullptr;
  int descriptor_ = -1;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
  std::unique_ptr<event, void (*)(event*)> readable_;
  std::unique_ptr<event, void (*)(event*)> writable_;
  std::string output_;
};

}  // namespace penstock
