#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "service/net/connection.h"
#include "service/net/tls.h"
#include "service/net/unique_fd.h"

struct event;

namespace penstock::net {

// A non-blocking stream socket on its owner's loop, in plain text or TLS. While
// the peer keeps up, a batch costs one read and one write and no other call.
class Socket {
 public:
  // No callback runs inside a method of the socket, or after the owner is closed.
  struct Callbacks {
    // Bytes have arrived. The view is valid until the callback returns.
    absl::AnyInvocable<void(std::string_view)> on_bytes;
    // The socket was blocked and no longer is.
    absl::AnyInvocable<void()> on_unblocked;
    // The peer sends no more, and may have gone.
    absl::AnyInvocable<void()> on_end;
  };

  // `tls` may be null.
  Socket(Connection& owner, UniqueFd fd, std::unique_ptr<TlsSession> tls, Callbacks callbacks);
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket();

  // Sends the bytes. Any that the kernel does not take at once are kept, and the socket is blocked
  // until they have gone.
  void Write(std::string_view bytes);
  bool blocked() const { return !unsent_.empty(); }

  void SetReading(bool reading);

  // Sends what is left, and then discards input until the peer closes. To close
  // with input unread would reset the connection and could lose replies.
  void Finish();
  bool finishing() const { return finishing_since_.has_value(); }

  // Closes the owner if the peer has not spoken, read or left in time.
  void Sweep(SteadyTime now);

  // Returns whether the peer has sent anything but a TLS handshake.
  bool has_received() const { return has_received_; }

  bool has_client_certificate() const { return tls_ != nullptr && tls_->has_client_certificate(); }

 private:
  static void OnEvent(int fd, int16_t events, void* self);
  void Read();
  void WriteUnsent();
  void WriteRaw(std::string_view bytes);
  void WriteTlsOutput();
  size_t Send(std::string_view bytes);
  void End();

  Connection& owner_;
  UniqueFd fd_;
  std::unique_ptr<TlsSession> tls_;
  Callbacks callbacks_;
  event* readable_;
  event* writable_;
  std::string unsent_;
  size_t counted_bytes_ = 0;
  // When the socket was made, or last became blocked.
  SteadyTime waiting_since_ = SteadyClock::now();
  std::optional<SteadyTime> finishing_since_;
  bool has_received_ = false;
  bool ended_ = false;
};

}  // namespace penstock::net
