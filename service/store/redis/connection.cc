#include "service/store/redis/connection.h"

#include <hiredis/hiredis.h>

#include <utility>

#include "absl/strings/str_cat.h"

namespace penstock {
namespace {

constexpr Micros kTick = std::chrono::milliseconds(250);
constexpr Micros kPatience = std::chrono::seconds(1);
constexpr int64_t kTicksBeforePing = 8;

}  // namespace

CommandArgs::CommandArgs(std::initializer_list<std::string_view> words) {
  for (const std::string_view word : words) Add(word);
}

void CommandArgs::Add(std::string_view word) {
  ++count_;
  absl::StrAppend(&encoded_, "$", word.size(), "\r\n", word, "\r\n");
}

void CommandArgs::Add(const CommandArgs& words) {
  count_ += words.count_;
  encoded_ += words.encoded_;
}

void CommandArgs::Clear() {
  count_ = 0;
  encoded_.clear();
}

Connection::Connection(EventLoop& loop, const RedisConfig& config, Resolver& resolver,
                       OnFailure on_failure)
    : most_silent_ticks_((config.timeout + kPatience) / kTick),
      on_failure_(std::move(on_failure)),
      socket_(loop, config, resolver,
              {.on_data = [this](std::string_view bytes) { OnData(bytes); },
               .on_error = [this](std::string_view problem) { Fail(problem); }}),
      watch_(loop, [this] { Watch(); }),
      reader_(nullptr, redisReaderFree) {}

void Connection::Open(const RedisAddress& address, const RedisLogin& login) {
  address_ = address;
  reader_.reset(redisReaderCreate());
  socket_.Open(address);
  watch_.Start(kTick);
  if (login.password.empty()) return;
  Send(login.user.empty() ? CommandArgs{"AUTH"} : CommandArgs{"AUTH", login.user}, {login.password},
       [this](const redisReply* reply) {
         // The server's own words might quote the password.
         if (reply != nullptr && reply->type == REDIS_REPLY_ERROR) Fail("the login was refused");
       });
}

void Connection::Close() {
  socket_.Close();
  reader_.reset();
  watch_.Cancel();
}

void Connection::Fail(std::string_view problem) {
  const std::string message = absl::StrCat(address_.ToString(), ": ", problem);
  std::deque<OnReply> lost = std::exchange(awaited_, {});
  Close();
  on_failure_(message);
  for (OnReply& on_reply : lost) on_reply(nullptr);
}

void Connection::Send(const CommandArgs& head, const CommandArgs& tail, OnReply on_reply) {
  if (awaited_.empty()) silent_ticks_ = 0;
  absl::StrAppend(&socket_.output(), "*", head.count() + tail.count(), "\r\n", head.encoded(),
                  tail.encoded());
  awaited_.push_back(std::move(on_reply));
}

void Connection::OnData(std::string_view bytes) {
  silent_ticks_ = 0;
  redisReaderFeed(reader_.get(), bytes.data(), bytes.size());
  while (is_open()) {
    void* parsed = nullptr;
    if (redisReaderGetReply(reader_.get(), &parsed) != REDIS_OK) {
      return Fail("it does not speak the Redis protocol");
    }
    if (parsed == nullptr) return;
    const std::unique_ptr<redisReply, decltype(&freeReplyObject)> reply(
        static_cast<redisReply*>(parsed), freeReplyObject);
    if (awaited_.empty()) return Fail("it sent a reply to nothing");
    OnReply on_reply = std::move(awaited_.front());
    awaited_.pop_front();
    on_reply(reply.get());
  }
}

void Connection::Watch() {
  watch_.Start(kTick);
  ++silent_ticks_;
  if (!awaited_.empty()) {
    if (silent_ticks_ > most_silent_ticks_) Fail("no reply");
  } else if (silent_ticks_ >= kTicksBeforePing) {
    Send({"PING"}, [](const redisReply* /*reply*/) {});
  }
}

}  // namespace penstock
