#include "service/store/redis/socket.h"

#include <event2/dns.h>
#include <event2/event.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"

namespace penstock {
namespace {

constexpr size_t kReadBytes = size_t{64} << 10;

std::string Describe(int error) { return std::generic_category().message(error); }

std::string DescribeTlsError(const SSL* tls) {
  if (const auto result = SSL_get_verify_result(tls); result != X509_V_OK) {
    return absl::StrCat("certificate refused: ", X509_verify_cert_error_string(result));
  }
  const char* reason = ERR_reason_error_string(ERR_get_error());
  return absl::StrCat("TLS: ", reason != nullptr ? reason : "connection closed");
}

}  // namespace

Resolver::Resolver(EventLoop& loop)
    : base_(evdns_base_new(loop.base(), EVDNS_BASE_DISABLE_WHEN_INACTIVE),
            [](evdns_base* base) { evdns_base_free(base, /*fail_requests=*/0); }) {
  evdns_base_resolv_conf_parse(base_.get(), DNS_OPTIONS_ALL, "/etc/resolv.conf");
  // Some cluster resolvers do not echo the mixed case of a question.
  evdns_base_set_option(base_.get(), "randomize-case", "0");
}

// Outlives a socket that is closed before the answer comes.
struct Socket::Lookup {
  Socket* socket;
};

Socket::Socket(EventLoop& loop, const RedisConfig& config, Resolver& resolver, Callbacks callbacks)
    : loop_(loop),
      config_(config),
      resolver_(resolver),
      callbacks_(std::move(callbacks)),
      end_of_turn_(loop,
                   [this] {
                     if (state_ == State::kResolving && lookup_ == nullptr) Resolve();
                     Write();
                   }),
      candidates_(nullptr, evutil_freeaddrinfo),
      tls_(nullptr, SSL_free),
      readable_(nullptr, event_free),
      writable_(nullptr, event_free) {}

Socket::~Socket() { Close(); }

void Socket::Open(const RedisAddress& address) {
  Close();
  address_ = address;
  state_ = State::kResolving;
  end_of_turn_.StartAtEndOfTurn();
}

void Socket::Close() {
  CloseDescriptor();
  if (lookup_ != nullptr) std::exchange(lookup_, nullptr)->socket = nullptr;
  next_candidate_ = nullptr;
  output_.clear();
  state_ = State::kClosed;
}

std::string& Socket::output() {
  if (!end_of_turn_.pending()) end_of_turn_.StartAtEndOfTurn();
  return output_;
}

void Socket::Poll() {
  Read();
  Write();
}

void Socket::Resolve() {
  if (address_.port == 0) {
    sockaddr_un path = {.sun_family = AF_UNIX};
    if (address_.host.size() >= sizeof(path.sun_path)) return Fail(Describe(ENAMETOOLONG));
    address_.host.copy(path.sun_path, address_.host.size());
    if (!Connect({.ai_family = AF_UNIX,
                  .ai_addrlen = sizeof(path),
                  .ai_addr = reinterpret_cast<sockaddr*>(&path)})) {
      Fail(Describe(errno));
    }
    return;
  }
  const auto on_answer = [](int error, addrinfo* answer, void* argument) {
    decltype(candidates_) candidates(answer, evutil_freeaddrinfo);
    const std::unique_ptr<Lookup> lookup(static_cast<Lookup*>(argument));
    Socket* self = lookup->socket;
    if (self == nullptr) return;
    self->lookup_ = nullptr;
    if (error != 0) return self->Fail(evutil_gai_strerror(error));
    self->candidates_ = std::move(candidates);
    self->next_candidate_ = answer;
    self->ConnectToNext(EHOSTUNREACH);
  };
  const addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_TCP};
  lookup_ = new Lookup{this};
  evdns_getaddrinfo(resolver_.base(), address_.host.c_str(), absl::StrCat(address_.port).c_str(),
                    &hints, on_answer, lookup_);
}

void Socket::ConnectToNext(int last_error) {
  while (next_candidate_ != nullptr) {
    if (Connect(*std::exchange(next_candidate_, next_candidate_->ai_next))) return;
    last_error = errno;
  }
  Fail(Describe(last_error));
}

bool Socket::Connect(const addrinfo& address) {
  CloseDescriptor();
  descriptor_ = socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (descriptor_ < 0) return false;
  const int on = 1;
  setsockopt(descriptor_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  if (connect(descriptor_, address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS) {
    return false;
  }
  const auto on_event = [](int /*descriptor*/, int16_t what, void* argument) {
    auto* self = static_cast<Socket*>(argument);
    if (self->state_ == State::kConnecting) return self->FinishConnecting();
    // A TLS handshake goes on with whichever comes next.
    if ((what & EV_READ) != 0 || self->tls_) self->Read();
    self->Write();
  };
  readable_.reset(event_new(loop_.base(), descriptor_, EV_READ | EV_PERSIST, on_event, this));
  writable_.reset(event_new(loop_.base(), descriptor_, EV_WRITE, on_event, this));
  event_add(writable_.get(), nullptr);
  state_ = State::kConnecting;
  return true;
}

void Socket::FinishConnecting() {
  int error = 0;
  socklen_t size = sizeof(error);
  getsockopt(descriptor_, SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) return ConnectToNext(error);
  if (config_.tls) {
    const std::string& name = config_.tls_name.empty() ? address_.host : config_.tls_name;
    tls_.reset(SSL_new(config_.tls.get()));
    SSL_set_fd(tls_.get(), descriptor_);
    SSL_set_connect_state(tls_.get());
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls_.get()), name.c_str()) != 1) {
      if (SSL_set1_host(tls_.get(), name.c_str()) != 1) return Fail("TLS: bad server name");
      SSL_set_tlsext_host_name(tls_.get(), name.c_str());
    }
  }
  state_ = State::kOpen;
  event_add(readable_.get(), nullptr);
  Write();
}

void Socket::Read() {
  std::array<char, kReadBytes> buffer;  // The read fills it.
  while (state_ == State::kOpen) {
    if (tls_) ERR_clear_error();
    const ptrdiff_t size = Checked(tls_ ? SSL_read(tls_.get(), buffer.data(), kReadBytes)
                                        : recv(descriptor_, buffer.data(), kReadBytes, 0));
    if (size <= 0) return;
    callbacks_.on_data({buffer.data(), static_cast<size_t>(size)});
    if (!tls_ && std::cmp_less(size, kReadBytes)) return;
  }
}

void Socket::Write() {
  while (state_ == State::kOpen && !output_.empty()) {
    if (tls_) ERR_clear_error();
    const ptrdiff_t size =
        Checked(tls_ ? SSL_write(tls_.get(), output_.data(), static_cast<int>(output_.size()))
                     : send(descriptor_, output_.data(), output_.size(), MSG_NOSIGNAL));
    if (size == 0 && !tls_) event_add(writable_.get(), nullptr);
    if (size <= 0) return;
    output_.erase(0, size);
  }
}

ptrdiff_t Socket::Checked(ptrdiff_t result) {
  if (result > 0) return result;
  if (tls_) {
    const int error = SSL_get_error(tls_.get(), static_cast<int>(result));
    if (error == SSL_ERROR_WANT_WRITE) event_add(writable_.get(), nullptr);
    if (error == SSL_ERROR_WANT_WRITE || error == SSL_ERROR_WANT_READ) return 0;
    Fail(DescribeTlsError(tls_.get()));
    return -1;
  }
  if (result < 0 && errno == EAGAIN) return 0;
  Fail(result == 0 ? "connection closed" : Describe(errno));
  return -1;
}

void Socket::Fail(const std::string& problem) {
  Close();
  callbacks_.on_error(problem);
}

void Socket::CloseDescriptor() {
  readable_.reset();
  writable_.reset();
  tls_.reset();
  if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
}

}  // namespace penstock
