#pragma once

#include <nghttp2/nghttp2.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "service/net/unique_fd.h"

namespace penstock::net {

// A blocking connection. It gives up after a time that no passing test needs.
class TestSocket {
 public:
  explicit TestSocket(const std::string& address);

  bool connected() const { return connected_; }

  // False if the peer has gone.
  bool Write(std::string_view bytes);
  // Writes what the kernel takes within a moment, and says how much.
  size_t Offer(std::string_view bytes);

  // Closes the sending side alone.
  void EndWriting();

  // Each gives less only if the peer has gone.
  std::string Read(size_t size);
  std::string ReadThrough(std::string_view end);

  // Discards input. False if the peer never closes.
  bool AwaitClose();

 private:
  bool Fill();

  UniqueFd fd_;
  std::string received_;
  bool connected_ = false;
  bool timed_out_ = false;
};

using Headers = std::map<std::string, std::string>;

inline constexpr int64_t kFirstWindow = NGHTTP2_INITIAL_WINDOW_SIZE;
inline constexpr std::string_view kPreface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

std::string BigEndian(uint32_t number);
std::string Frame(uint8_t type, uint8_t flags, uint32_t stream, std::string_view payload = "");
// A gRPC message with its prefix.
std::string Framed(std::string_view message, char flag = 0);
// `method` is a whole path, or a name under "/test.Test/". `changes` add to the
// usual headers or replace them.
std::string HeaderBlock(std::string_view method, const Headers& changes = {});

// An HTTP/2 client that does its own framing, so that it can misbehave.
class TestClient {
 public:
  struct Response {
    // kUnknown if there is none.
    absl::StatusCode status() const;

    // Trailers too.
    Headers headers;
    std::string data;
    std::optional<uint32_t> reset;
    bool ended = false;
  };

  struct GoAway {
    uint32_t last_stream = 0;
    uint32_t code = 0;
  };

  // `window` is what the server may send on each stream.
  explicit TestClient(const std::string& address, uint32_t window = 1U << 30);
  ~TestClient();

  uint32_t NextId() { return next_id_ += 2; }

  // Sends headers, and gives the stream's id.
  uint32_t Open(std::string_view method, const Headers& changes = {});
  // Obeys flow control, and stops if the stream is answered.
  void Send(uint32_t id, std::string_view bytes, bool end = true);
  uint32_t Start(std::string_view method, std::string_view message, const Headers& changes = {});
  void Cancel(uint32_t id);

  // Reads until the stream ends or is reset, or the server has gone.
  const Response& Await(uint32_t id);
  const Response& Call(std::string_view method, std::string_view message,
                       const Headers& changes = {});
  const Response& CallRaw(std::string_view method, std::string_view body,
                          const Headers& changes = {});
  const Response& Seen(uint32_t id) { return responses_[id]; }

  // Handles one frame. False if the server has gone.
  bool ReadFrame();
  // True once the server has handled all that was sent before.
  bool Ping();

  TestSocket& socket() { return socket_; }
  const std::vector<GoAway>& goaways() const { return goaways_; }

 private:
  void Inflate(std::string_view block, Headers& headers);
  void OnSettings(std::string_view payload);

  TestSocket socket_;
  nghttp2_hd_inflater* inflater_ = nullptr;
  std::map<uint32_t, Response> responses_;
  std::vector<GoAway> goaways_;
  // By stream: window granted, less bytes sent, beyond the initial window.
  std::map<uint32_t, int64_t> credit_;
  int64_t initial_window_ = kFirstWindow;
  uint32_t next_id_ = UINT32_MAX;
  int pongs_ = 0;
};

}  // namespace penstock::net
