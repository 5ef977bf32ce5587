#include "service/transport/library_connection.h"

#include <utility>

namespace penstock::transport {
namespace {

void Pass(std::string_view bytes, Socket& from, Socket& to) {
  to.Write(bytes);
  if (to.blocked()) from.SetReading(false);
}

}  // namespace

LibraryConnection::LibraryConnection(Worker& worker, Accepted accepted, LibraryServer& server)
    : Connection(worker, std::move(accepted.seat)),
      server_(server),
      peer_(*this, std::move(accepted.fd), std::move(accepted.tls),
            {.on_bytes = [this](std::string_view bytes) { FromPeer(bytes); },
             .on_unblocked =
                 [this] {
                   if (library_) library_->SetReading(true);
                 },
             .on_end = [this] { Close(); }}) {}

void LibraryConnection::Drain() {
  if (!library_) Close();
}

void LibraryConnection::Sweep(SteadyTime now) { peer_.Sweep(now); }

void LibraryConnection::FromPeer(std::string_view bytes) {
  if (!library_) {
    UniqueFd fd = server_.Connect();
    if (!fd.valid()) {
      CloseFor(Bound::kFileDescriptors);
      return;
    }
    library_.emplace(
        *this, std::move(fd), nullptr,
        Socket::Callbacks{
            .on_bytes = [this](std::string_view reply) { Pass(reply, *library_, peer_); },
            .on_unblocked = [this] { peer_.SetReading(true); },
            .on_end = [this] { peer_.Finish(); }});
  }
  Pass(bytes, peer_, *library_);
}

}  // namespace penstock::transport
