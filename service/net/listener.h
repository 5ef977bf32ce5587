#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "service/net/unique_fd.h"

namespace penstock::net {

// Who can connect to a listener, from the fewest to the most.
enum class Reach : uint8_t { kUnixSocket, kLoopback, kNetwork };

// A non-blocking socket that listens. Destroying it removes its Unix socket.
class Listener {
 public:
  // `address` is "host:port", "[v6]:port" or "unix:PATH". A Unix socket that
  // nobody listens on is replaced; a live one, or any other file, is an error.
  static absl::StatusOr<std::unique_ptr<Listener>> Open(std::string_view address);

  Listener(UniqueFd fd, std::string address);
  ~Listener();

  int fd() const { return fd_.get(); }
  // Returns the numeric address, with the port that was bound.
  const std::string& address() const { return address_; }
  Reach reach() const;

 private:
  UniqueFd fd_;
  std::string address_;
};

// Returns the IP address of a connected socket's peer, or nothing for a Unix socket.
std::string PeerAddress(const UniqueFd& fd);

}  // namespace penstock::net
