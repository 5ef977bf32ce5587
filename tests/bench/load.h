#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "tests/bench/callers.h"
#include "tests/bench/connection.h"
#include "tests/bench/dialect.h"
#include "tests/bench/latencies.h"

namespace penstock::bench {

// One run against one server, on the calling thread.
class Load {
 public:
  using Clock = std::chrono::steady_clock;

  struct Options {
    Dialect dialect;
    Connection::Options connection;
    int connections = 1;
    // Requests that one connection may have open.
    int streams = 1;
    // Calls in one request.
    int batch = 1;
    // Requests a second, whatever the server does. Each is timed from when it was due, so the wait
    // for a free stream counts. Zero sends a request as soon as a stream is free.
    double rate = 0;
    // The run ends after this many calls or, with zero, after `duration`.
    uint64_t calls = 0;
    std::chrono::duration<double> duration{};
  };

  // Connects. `callers` must outlive this.
  Load(const Options& options, Callers& callers);
  Load(const Load&) = delete;
  Load& operator=(const Load&) = delete;
  ~Load();

  // Returns when every request has been answered.
  void Run();

  const Latencies& latencies() const { return latencies_; }
  // The longest turn of a run at a fixed rate. It never sleeps, so this is the machine's noise.
  Clock::duration longest_turn() const { return longest_turn_; }

 private:
  // Sends what is due. False once there is no more to come.
  bool SendDue(Clock::time_point now);
  // With `settles`, sends the end-of-stream call of the exchange's caller.
  void Send(Exchange& exchange, bool settles = false);
  void Complete(Exchange& exchange, Clock::time_point now);
  void Flush();

  const Options options_;
  Callers& callers_;
  const CallTemplate ordinary_;
  const CallTemplate runaway_;
  const CallTemplate settlement_;
  const int epoll_;
  std::vector<std::unique_ptr<Connection>> connections_;
  std::vector<Exchange> exchanges_;
  std::deque<Exchange*> free_;
  std::vector<Connection*> unflushed_;
  std::vector<Verdict> verdicts_;
  Clock::time_point start_;
  uint64_t requests_ = 0;
  Latencies latencies_;
  Clock::duration longest_turn_{};
};

}  // namespace penstock::bench
