#include "service/rpc/library_connection.h"

#include <utility>

namespace penstock::rpc {
namespace {

void Pass(std::string_view bytes, net::Socket& from, net::Socket& to) {
  to.Write(bytes);
  if (to.blocked()) from.SetReading(false);
}

}  // namespace

LibraryConnection::LibraryConnection(net::ConnectionGroup& group, net::Accepted accepted,
                                     LibraryServer& server)
    : net::Connection(group, std::move(accepted.registration)),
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

void LibraryConnection::Sweep(net::SteadyTime now) { peer_.Sweep(now); }

void LibraryConnection::FromPeer(std::string_view bytes) {
  if (!library_) {
    net::UniqueFd fd = server_.Connect();
    if (!fd.valid()) {
      CloseFor(net::Bound::kFileDescriptors);
      return;
    }
    library_.emplace(
        *this, std::move(fd), nullptr,
        net::Socket::Callbacks{
            .on_bytes = [this](std::string_view reply) { Pass(reply, *library_, peer_); },
            .on_unblocked = [this] { peer_.SetReading(true); },
            .on_end = [this] { peer_.Finish(); }});
  }
  Pass(bytes, peer_, *library_);
}

}  // namespace penstock::rpc
