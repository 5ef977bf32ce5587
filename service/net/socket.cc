#include "service/net/socket.h"

#include <event2/event.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <utility>

namespace penstock::net {
namespace {

// One read a turn keeps connections fair: this is some 200 calls, or under 1 ms.
constexpr size_t kReadBytes = size_t{32} << 10;

constexpr std::chrono::milliseconds kLinger(500);

bool ShouldRetry() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Socket::Socket(Connection& owner, UniqueFd fd, std::unique_ptr<TlsSession> tls, Callbacks callbacks)
    : owner_(owner),
      fd_(std::move(fd)),
      tls_(std::move(tls)),
      callbacks_(std::move(callbacks)),
      readable_(
          event_new(owner.group().loop().base(), fd_.get(), EV_READ | EV_PERSIST, &OnEvent, this)),
      writable_(event_new(owner.group().loop().base(), fd_.get(), EV_WRITE, &OnEvent, this)) {
  owner.group().scratch().received.resize(kReadBytes);
  SetReading(true);
}

Socket::~Socket() {
  event_free(readable_);
  event_free(writable_);
  owner_.Recount(counted_bytes_, 0);
}

void Socket::Write(std::string_view bytes) {
  if (bytes.empty() || finishing()) return;
  if (tls_ == nullptr) {
    WriteRaw(bytes);
    return;
  }
  tls_->Encrypt(bytes);
  WriteTlsOutput();
}

void Socket::SetReading(bool reading) {
  if (reading && !ended_) {
    event_add(readable_, nullptr);
  } else {
    event_del(readable_);
  }
}

void Socket::Finish() {
  if (finishing()) return;
  finishing_since_ = SteadyClock::now();
  if (tls_ != nullptr) {
    tls_->End();
    WriteTlsOutput();
  }
  if (!blocked()) shutdown(fd_.get(), SHUT_WR);
  SetReading(true);
}

void Socket::Sweep(SteadyTime now) {
  if (finishing_since_ && !blocked()) {
    if (now - *finishing_since_ > kLinger) owner_.Close();
  } else if ((blocked() || !has_received_) &&
             now - waiting_since_ > owner_.group().limits().slow_peer) {
    owner_.CloseFor(Bound::kSlowPeer);
  }
}

void Socket::OnEvent(int /*fd*/, int16_t events, void* self) {
  Socket& socket = *static_cast<Socket*>(self);
  if (socket.owner_.closed()) {
    socket.SetReading(false);
  } else if ((events & EV_READ) != 0) {
    socket.Read();
  } else {
    socket.WriteUnsent();
  }
}

void Socket::Read() {
  ConnectionGroup::Scratch& scratch = owner_.group().scratch();
  const ssize_t size = recv(fd_.get(), scratch.received.data(), kReadBytes, 0);
  if (size <= 0) {
    if (size == 0 || !ShouldRetry()) End();
    return;
  }
  if (finishing()) return;

  std::string_view bytes(scratch.received.data(), static_cast<size_t>(size));
  if (tls_ != nullptr && tls_->AllowsPlainText(bytes)) tls_.reset();
  if (tls_ != nullptr) {
    const bool alive = tls_->Decrypt(bytes, scratch.decrypted);
    WriteTlsOutput();
    if (!alive) {
      if (!tls_->established()) ++owner_.group().counters().tls_failures;
      Finish();
      return;
    }
    bytes = scratch.decrypted;
    if (bytes.empty()) return;
  }
  has_received_ = true;
  callbacks_.on_bytes(bytes);
}

void Socket::WriteUnsent() {
  unsent_.erase(0, Send(unsent_));
  owner_.Recount(counted_bytes_, unsent_.size());
  if (blocked()) {
    event_add(writable_, nullptr);
    return;
  }
  unsent_.shrink_to_fit();
  if (finishing()) {
    shutdown(fd_.get(), SHUT_WR);
    finishing_since_ = SteadyClock::now();
  } else {
    callbacks_.on_unblocked();
  }
}

void Socket::WriteRaw(std::string_view bytes) {
  if (!blocked()) {
    bytes.remove_prefix(Send(bytes));
    if (bytes.empty()) return;
    waiting_since_ = SteadyClock::now();
    event_add(writable_, nullptr);
  }
  unsent_.append(bytes);
  owner_.Recount(counted_bytes_, unsent_.size());
}

void Socket::WriteTlsOutput() {
  const std::string_view output = tls_->output();
  if (output.empty()) return;
  WriteRaw(output);
  tls_->ClearOutput();
}

// On an error the bytes count as sent: the next read reports the end.
size_t Socket::Send(std::string_view bytes) {
  const ssize_t sent = send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent >= 0) return static_cast<size_t>(sent);
  return ShouldRetry() ? 0 : bytes.size();
}

void Socket::End() {
  ended_ = true;
  event_del(readable_);
  event_del(writable_);
  callbacks_.on_end();
}

}  // namespace penstock::net
