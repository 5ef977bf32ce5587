#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "openssl/types.h"

namespace penstock::bench {

class Connection;

// One request and its reply. It is reused, so that its buffers are allocated once.
struct Exchange {
  Connection* connection = nullptr;
  std::chrono::steady_clock::time_point start;
  std::vector<uint32_t> callers;
  // Whether the call was admitted, and this is its settlement.
  bool settles = false;
  // Over gRPC, each is a message after its five bytes of framing.
  std::string request;
  std::string reply;
  size_t sent_bytes = 0;
  // The gRPC or HTTP status, or -1 if none came.
  int status = -1;
};

// A client's non-blocking connection. Losing it ends the program, since the run is then void.
class Connection {
 public:
  struct Options {
    // "host:port" or "unix:PATH".
    std::string address;
    // If set, connects over TLS and trusts the certificates in this file.
    std::string tls_ca;
    // The gRPC method, or empty for HTTP/1.1, where one exchange is open at a time.
    std::string_view method;
    int timeout_ms = 0;
  };

  static std::unique_ptr<Connection> Open(const Options& options);

  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  virtual ~Connection();

  int fd() const { return fd_; }

  // Queues the request. `exchange` must stay put until Receive returns it.
  virtual void Send(Exchange& exchange) = 0;
  // Writes all that is queued at once. False if some is left for another try.
  bool Flush();
  // Reads what has arrived, and appends the exchanges that are complete.
  void Receive(std::vector<Exchange*>& done);

 protected:
  explicit Connection(const Options& options);

  virtual void Encode(std::string& out) = 0;
  virtual void Decode(std::string_view in, std::vector<Exchange*>& done) = 0;

 private:
  int fd_ = -1;
  BIO* bio_ = nullptr;
  std::string out_;
};

}  // namespace penstock::bench
