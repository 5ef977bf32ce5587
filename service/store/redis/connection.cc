#include "service/store/redis/connection.h"

#include <hiredis/adapters/libevent.h>
#include <hiredis/async.h>
#include <poll.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "service/store/redis/tls.h"

namespace penstock {
namespace {

constexpr Micros kLookupCheckInterval = std::chrono::milliseconds(1);
constexpr Micros kTick = std::chrono::milliseconds(250);
constexpr Micros kPatience = std::chrono::seconds(1);
constexpr int64_t kTicksBeforeNextAddress = 2;
constexpr int64_t kTicksBeforePing = 8;

redisAsyncContext* StartConnecting(const std::string& ip_or_path, int port) {
  redisOptions options = {.options = REDIS_OPT_PREFER_IP_UNSPEC};
  if (port == 0) {
    REDIS_OPTIONS_SET_UNIX(&options, ip_or_path.c_str());
  } else {
    REDIS_OPTIONS_SET_TCP(&options, ip_or_path.c_str(), port);
  }
  redisAsyncContext* context = redisAsyncConnectWithOptions(&options);
  CHECK(context != nullptr) << "out of memory";
  return context;
}

bool IsReadable(int descriptor) {
  pollfd request = {.fd = descriptor, .events = POLLIN};
  return poll(&request, 1, 0) == 1;
}

}  // namespace

CommandArgs::CommandArgs(std::initializer_list<std::string_view> arguments) {
  for (const std::string_view argument : arguments) Add(argument);
}

void CommandArgs::Add(std::string_view argument) {
  ++count_;
  absl::StrAppend(&encoded_, "$", argument.size(), "\r\n", argument, "\r\n");
}

void CommandArgs::Add(const CommandArgs& arguments) {
  count_ += arguments.count_;
  encoded_ += arguments.encoded_;
}

void CommandArgs::Clear() {
  count_ = 0;
  encoded_.clear();
}

Connection::Connection(EventLoop& loop, const RedisConfig& config, Callbacks callbacks)
    : loop_(loop),
      config_(config),
      callbacks_(std::move(callbacks)),
      check_lookup_(loop, [this] { CheckLookup(); }),
      flush_(loop, [this] { Flush(); }),
      watch_(loop, [this] { Watch(); }) {
  // hiredis and OpenSSL write to their sockets without MSG_NOSIGNAL.
  [[maybe_unused]] static const auto kOldHandler = std::signal(SIGPIPE, SIG_IGN);
}

Connection::~Connection() { FreeContext(); }

void Connection::Open(const RedisAddress& address, const RedisLogin& login) {
  if (address != address_) last_tried_.clear();
  address_ = address;
  login_ = login;
  if (!lookups_.contains(address)) lookups_[address] = StartLookup(config_, address, login);
  state_ = State::kLookingUp;
  silent_ticks_ = 0;
  check_lookup_.StartAtEndOfTurn();
  watch_.Start(kTick);
}

void Connection::CheckLookup() {
  if (lookups_[address_].wait_for(Micros::zero()) != std::future_status::ready) {
    return check_lookup_.Start(kLookupCheckInterval);
  }
  const Lookup lookup = lookups_.extract(address_).mapped().get();
  untried_.assign(lookup.addresses.begin(), lookup.addresses.end());
  if (untried_.empty()) {
    if (last_tried_.empty() || avoid_last_tried_) return OnLost(lookup.problem);
    // DNS is down, but the server that worked last may not be.
    untried_.push_back(last_tried_);
  }
  if (const auto last = std::ranges::find(untried_, last_tried_); last != untried_.end()) {
    std::ranges::rotate(untried_, avoid_last_tried_ ? last + 1 : last);
  }
  if (!lookup.password.empty()) login_.password = lookup.password;
  ConnectToNext();
}

void Connection::ConnectToNext() {
  state_ = State::kConnecting;
  last_tried_ = std::move(untried_.front());
  untried_.pop_front();
  avoid_last_tried_ = true;
  context_ = StartConnecting(last_tried_, address_.port);
  if (context_->err != 0) return OnLost(context_->errstr);

  context_->data = this;
  redisLibeventAttach(context_, loop_.base());
  redisAsyncSetConnectCallbackNC(context_, [](redisAsyncContext* context, int status) {
    if (status != REDIS_OK) OnHiredisClosed(context);
  });
  redisAsyncSetDisconnectCallback(context_, [](const redisAsyncContext* context, int /*status*/) {
    if (auto* self = static_cast<Connection*>(context->data)) OnHiredisClosed(self->context_);
  });
  if (config_.tls) {
    config_.tls->Secure(*context_, config_.tls_name.empty() ? address_.host : config_.tls_name);
  }
  CommandArgs greeting = {login_.password.empty() ? "PING" : "AUTH"};
  if (!login_.password.empty()) {
    if (!login_.user.empty()) greeting.Add(login_.user);
    greeting.Add(login_.password);
  }
  watch_.Start(kTick);
  Send(greeting, [this](const redisReply* reply) {
    if (reply != nullptr) OnGreeting(*reply);
  });
}

void Connection::OnGreeting(const redisReply& reply) {
  if (IsError(reply) && !login_.password.empty()) {
    // The rest of the server's text might quote the password.
    const bool full = TextOf(reply).starts_with("ERR max number of clients");
    return OnLost(full ? "max number of clients reached" : "the login was refused");
  }
  state_ = State::kReady;
  avoid_last_tried_ = false;
  untried_.clear();
  callbacks_.on_ready();
}

void Connection::Send(const CommandArgs& head, const CommandArgs& tail, OnReply on_reply) {
  if (awaited_.empty()) silent_ticks_ = 0;
  awaited_.push_back(std::move(on_reply));
  command_.clear();
  absl::StrAppend(&command_, "*", head.count() + tail.count(), "\r\n", head.encoded(),
                  tail.encoded());
  redisAsyncFormattedCommand(context_, OnHiredisReply, nullptr, command_.data(), command_.size());
  if (!flush_.pending()) flush_.StartAtEndOfTurn();
}

// Left to itself, hiredis would write only in the next turn of the loop.
void Connection::Flush() {
  if (is_ready()) redisAsyncHandleWrite(context_);
}

void Connection::Poll() {
  while (is_ready() && !awaited_.empty() && IsReadable(context_->c.fd)) {
    redisAsyncHandleRead(context_);
  }
}

void Connection::OnHiredisReply(redisAsyncContext* context, void* reply, void* /*unused*/) {
  auto* self = static_cast<Connection*>(context->data);
  if (self == nullptr) return;
  if (reply == nullptr) return OnHiredisClosed(context);
  self->silent_ticks_ = 0;
  OnReply on_reply = std::move(self->awaited_.front());
  self->awaited_.pop_front();
  on_reply(static_cast<const redisReply*>(reply));
}

// hiredis frees the context when this returns.
void Connection::OnHiredisClosed(redisAsyncContext* context) {
  auto* self = static_cast<Connection*>(std::exchange(context->data, nullptr));
  if (self == nullptr) return;
  self->context_ = nullptr;
  const bool garbled = context->c.err == REDIS_ERR_PROTOCOL;
  self->OnLost(garbled ? "it does not speak the Redis protocol" : context->c.errstr);
}

void Connection::Watch() {
  watch_.Start(kTick);
  ++silent_ticks_;
  if (is_ready() && awaited_.empty()) {
    if (silent_ticks_ >= kTicksBeforePing) Send({"PING"}, [](const redisReply* /*reply*/) {});
    return;
  }
  const int64_t most =
      untried_.empty() ? (config_.timeout + kPatience) / kTick : kTicksBeforeNextAddress;
  if (silent_ticks_ <= most) return;
  if (state_ == State::kLookingUp) return OnLost("the name is slow to resolve");
  Fail("no reply");
}

void Connection::Fail(std::string_view problem) {
  avoid_last_tried_ = true;
  OnLost(problem);
}

void Connection::OnLost(std::string_view problem) {
  const std::string message = absl::StrCat(address_.ToString(), ": ", problem);
  std::deque<OnReply> lost = std::exchange(awaited_, {});
  FreeContext();
  if (!untried_.empty()) return ConnectToNext();
  Close();
  callbacks_.on_failure(message);
  for (OnReply& on_reply : lost) on_reply(nullptr);
}

void Connection::Close() {
  FreeContext();
  awaited_.clear();
  untried_.clear();
  check_lookup_.Cancel();
  watch_.Cancel();
  state_ = State::kClosed;
}

void Connection::FreeContext() {
  if (context_ == nullptr) return;
  context_->data = nullptr;
  redisAsyncFree(std::exchange(context_, nullptr));
}

}  // namespace penstock
