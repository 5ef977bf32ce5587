#include "tests/bench/load.h"

#include <arpa/inet.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/log/check.h"

namespace penstock::bench {
namespace {

// A gRPC message follows a byte for compression and four for its size.
constexpr size_t kFramingBytes = 5;
constexpr std::chrono::seconds kLongestSilence(60);

}  // namespace

Load::Load(const Options& options, Callers& callers)
    : options_(options),
      callers_(callers),
      ordinary_(options.dialect, 1),
      runaway_(options.dialect, callers.runaway_cost()),
      settlement_(options.dialect, CallTemplate::kSettlement),
      epoll_(epoll_create1(0)),
      exchanges_(static_cast<size_t>(options.connections) * options.streams) {
  for (int i = 0; i < options.connections; ++i) {
    Connection* connection = connections_.emplace_back(Connection::Open(options.connection)).get();
    epoll_event event = {.events = EPOLLIN, .data = {.ptr = connection}};
    PCHECK(epoll_ctl(epoll_, EPOLL_CTL_ADD, connection->fd(), &event) == 0);
    connection->Flush();
  }
  for (Exchange& exchange : exchanges_) {
    exchange.connection = connections_[free_.size() % connections_.size()].get();
    free_.push_back(&exchange);
  }
}

Load::~Load() { close(epoll_); }

void Load::Run() {
  const bool paced = options_.rate > 0;
  std::array<epoll_event, 64> events{};
  std::vector<Exchange*> done;
  start_ = Clock::now();
  Clock::time_point last_reply = start_;
  Clock::time_point turn = start_;
  while (SendDue(turn) || free_.size() < exchanges_.size()) {
    Flush();
    const int wait_ms = paced || !unflushed_.empty() ? 0 : 100;
    const int ready = epoll_wait(epoll_, events.data(), events.size(), wait_ms);
    for (int i = 0; i < ready; ++i) {
      auto* connection = static_cast<Connection*>(events[i].data.ptr);
      connection->Receive(done);
      last_reply = Clock::now();
      for (Exchange* exchange : done) Complete(*exchange, last_reply);
      done.clear();
      // Answering each connection at once keeps the server busy while the next is read.
      unflushed_.push_back(connection);
      SendDue(last_reply);
      Flush();
    }
    const Clock::time_point now = Clock::now();
    QCHECK(now - last_reply < kLongestSilence) << "The server stopped answering";
    if (paced) longest_turn_ = std::max(longest_turn_, now - turn);
    turn = now;
  }
}

bool Load::SendDue(Clock::time_point now) {
  for (;; ++requests_) {
    Clock::time_point due = now;
    if (options_.rate > 0) {
      const std::chrono::duration<double> offset(static_cast<double>(requests_) / options_.rate);
      due = start_ + std::chrono::duration_cast<Clock::duration>(offset);
    }
    const bool over = options_.calls > 0 ? requests_ * options_.batch >= options_.calls
                                         : due - start_ >= options_.duration;
    if (over || due > now || free_.empty()) return !over;
    Exchange& exchange = *free_.front();
    free_.pop_front();
    exchange.start = due;
    Send(exchange);
  }
}

void Load::Send(Exchange& exchange, bool settles) {
  const bool grpc = !options_.connection.method.empty();
  exchange.settles = settles;
  if (!settles) exchange.callers.clear();
  exchange.request.assign(grpc ? kFramingBytes : 0, '\0');
  exchange.reply.clear();
  exchange.sent_bytes = 0;
  exchange.status = -1;
  if (settles) settlement_.Append(exchange.callers.front(), exchange.request);
  for (int i = 0; !settles && i < options_.batch; ++i) {
    const uint32_t caller = exchange.callers.emplace_back(callers_.Next());
    (callers_.IsRunaway(caller) ? runaway_ : ordinary_).Append(caller, exchange.request);
  }
  if (grpc) {
    const uint32_t size = htonl(static_cast<uint32_t>(exchange.request.size() - kFramingBytes));
    std::memcpy(&exchange.request[1], &size, sizeof size);
  }
  exchange.connection->Send(exchange);
  if (unflushed_.empty() || unflushed_.back() != exchange.connection) {
    unflushed_.push_back(exchange.connection);
  }
}

void Load::Complete(Exchange& exchange, Clock::time_point now) {
  verdicts_.clear();
  if (exchange.status == 200) verdicts_.push_back(Verdict::kAdmitted);
  if (exchange.status == 429) verdicts_.push_back(Verdict::kRefused);
  if (exchange.status == 0 && exchange.reply.size() >= kFramingBytes) {
    ReadVerdicts(options_.dialect.api, std::string_view(exchange.reply).substr(kFramingBytes),
                 verdicts_);
  }
  const bool answered = verdicts_.size() == exchange.callers.size();
  if (options_.dialect.api == Api::kSettled && !exchange.settles && answered &&
      verdicts_.front() == Verdict::kAdmitted && !callers_.IsRunaway(exchange.callers.front())) {
    return Send(exchange, /*settles=*/true);
  }
  latencies_.Record(std::chrono::duration_cast<Latencies::Micros>(now - exchange.start));
  for (size_t i = 0; i < exchange.callers.size(); ++i) {
    callers_.Record(exchange.callers[i], answered ? verdicts_[i] : Verdict::kFailed);
  }
  free_.push_back(&exchange);
}

void Load::Flush() {
  std::erase_if(unflushed_, [](Connection* connection) { return connection->Flush(); });
}

}  // namespace penstock::bench
