#include "tests/bench/connection.h"

#include <sys/socket.h>

#include <array>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "nghttp2/nghttp2.h"
#include "openssl/bio.h"
#include "openssl/ssl.h"

namespace penstock::bench {
namespace {

int Connect(std::string_view address) {
  const bool is_unix = absl::ConsumePrefix(&address, "unix:");
  const size_t colon = is_unix ? address.size() : address.rfind(':');
  const std::string host(address.substr(0, colon));
  const std::string port(is_unix ? "" : address.substr(colon + 1));
  BIO_ADDRINFO* found = nullptr;
  QCHECK(BIO_lookup(host.c_str(), port.c_str(), BIO_LOOKUP_CLIENT, is_unix ? AF_UNIX : AF_UNSPEC,
                    SOCK_STREAM, &found))
      << "Cannot resolve " << address;
  const int fd = BIO_socket(BIO_ADDRINFO_family(found), SOCK_STREAM, 0, 0);
  QCHECK(fd >= 0 && BIO_connect(fd, BIO_ADDRINFO_address(found), is_unix ? 0 : BIO_SOCK_NODELAY))
      << "Cannot connect to " << address;
  BIO_ADDRINFO_free(found);
  return fd;
}

BIO* StartTls(BIO* socket, const Connection::Options& options) {
  static constexpr std::array<unsigned char, 3> kAlpn = {2, 'h', '2'};
  SSL_CTX* context = SSL_CTX_new(TLS_client_method());
  QCHECK(SSL_CTX_load_verify_file(context, options.tls_ca.c_str())) << "Bad " << options.tls_ca;
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  if (!options.method.empty()) SSL_CTX_set_alpn_protos(context, kAlpn.data(), kAlpn.size());
  BIO* tls = BIO_push(BIO_new_ssl(context, /*client=*/1), socket);
  SSL_CTX_free(context);
  QCHECK_EQ(BIO_do_handshake(tls), 1) << "No TLS handshake with " << options.address;
  return tls;
}

std::string_view Text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

nghttp2_nv Header(std::string_view name, std::string_view value) {
  auto bytes = [](std::string_view text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(),
          NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE};
}

// Sends the headers and opens the windows that Envoy's own gRPC client does.
class GrpcConnection final : public Connection {
 public:
  explicit GrpcConnection(const Options& options)
      : Connection(options),
        timeout_ms_(absl::StrCat(options.timeout_ms)),
        grpc_timeout_(timeout_ms_ + "m"),
        headers_{Header(":method", "POST"),
                 Header(":path", options.method),
                 Header(":authority", "ratelimit"),
                 Header(":scheme", options.tls_ca.empty() ? "http" : "https"),
                 Header("te", "trailers"),
                 Header("grpc-timeout", grpc_timeout_),
                 Header("content-type", "application/grpc"),
                 Header("x-envoy-internal", "true"),
                 Header("x-forwarded-for", "10.0.0.1"),
                 Header("x-envoy-expected-rq-timeout-ms", timeout_ms_)} {
    nghttp2_session_callbacks* callbacks = nullptr;
    CHECK_EQ(nghttp2_session_callbacks_new(&callbacks), 0);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, OnHeader);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, OnData);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, OnClose);
    CHECK_EQ(nghttp2_session_client_new(&session_, callbacks, this), 0);
    nghttp2_session_callbacks_del(callbacks);

    constexpr int32_t kWindowBytes = 256 << 20;
    const nghttp2_settings_entry window = {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kWindowBytes};
    CHECK_EQ(nghttp2_submit_settings(session_, 0, &window, 1), 0);
    CHECK_EQ(nghttp2_session_set_local_window_size(session_, 0, 0, kWindowBytes), 0);
  }

  ~GrpcConnection() override { nghttp2_session_del(session_); }

  void Send(Exchange& exchange) override {
    const nghttp2_data_provider2 body = {.source = {.ptr = &exchange}, .read_callback = ReadBody};
    QCHECK_GT(nghttp2_submit_request2(session_, nullptr, headers_.data(), headers_.size(), &body,
                                      &exchange),
              0);
  }

 private:
  void Encode(std::string& out) override {
    const uint8_t* data = nullptr;
    while (const nghttp2_ssize size = nghttp2_session_mem_send2(session_, &data)) {
      QCHECK_GT(size, 0) << nghttp2_strerror(static_cast<int>(size));
      out += Text(data, size);
    }
  }

  void Decode(std::string_view in, std::vector<Exchange*>& done) override {
    done_ = &done;
    const nghttp2_ssize used =
        nghttp2_session_mem_recv2(session_, reinterpret_cast<const uint8_t*>(in.data()), in.size());
    QCHECK_GE(used, 0) << nghttp2_strerror(static_cast<int>(used));
  }

  static Exchange& ExchangeOf(nghttp2_session* session, int32_t stream) {
    return *static_cast<Exchange*>(nghttp2_session_get_stream_user_data(session, stream));
  }

  static nghttp2_ssize ReadBody(nghttp2_session*, int32_t, uint8_t* out, size_t room,
                                uint32_t* flags, nghttp2_data_source* source, void*) {
    Exchange& exchange = *static_cast<Exchange*>(source->ptr);
    const size_t size =
        exchange.request.copy(reinterpret_cast<char*>(out), room, exchange.sent_bytes);
    exchange.sent_bytes += size;
    if (exchange.sent_bytes == exchange.request.size()) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return static_cast<nghttp2_ssize>(size);
  }

  static int OnHeader(nghttp2_session* session, const nghttp2_frame* frame, const uint8_t* name,
                      size_t name_size, const uint8_t* value, size_t value_size, uint8_t, void*) {
    if (Text(name, name_size) == "grpc-status") {
      QCHECK(absl::SimpleAtoi(Text(value, value_size),
                              &ExchangeOf(session, frame->hd.stream_id).status));
    }
    return 0;
  }

  static int OnData(nghttp2_session* session, uint8_t, int32_t stream, const uint8_t* data,
                    size_t size, void*) {
    ExchangeOf(session, stream).reply += Text(data, size);
    return 0;
  }

  static int OnClose(nghttp2_session* session, int32_t stream, uint32_t, void* self) {
    static_cast<GrpcConnection*>(self)->done_->push_back(&ExchangeOf(session, stream));
    return 0;
  }

  const std::string timeout_ms_;
  const std::string grpc_timeout_;
  const std::array<nghttp2_nv, 10> headers_;
  nghttp2_session* session_ = nullptr;
  std::vector<Exchange*>* done_ = nullptr;
};

// Reads only replies that state their length, as those of every server measured do.
class HttpConnection final : public Connection {
 public:
  explicit HttpConnection(const Options& options) : Connection(options) {}

  void Send(Exchange& exchange) override { open_ = &exchange; }

 private:
  void Encode(std::string& out) override {
    if (open_ == nullptr || open_->sent_bytes > 0) return;
    out += open_->request;
    open_->sent_bytes = open_->request.size();
  }

  void Decode(std::string_view in, std::vector<Exchange*>& done) override {
    constexpr std::string_view kLength = "\r\ncontent-length:";
    constexpr std::string_view kBlankLine = "\r\n\r\n";
    QCHECK(open_ != nullptr) << "A reply to no request";
    absl::AsciiStrToLower(&open_->reply.append(in));
    const std::string_view reply = open_->reply;
    const size_t head_size = reply.find(kBlankLine);
    if (head_size == std::string_view::npos) return;
    QCHECK_LT(reply.find(kLength), head_size) << "No length in " << reply;
    const std::string_view length = reply.substr(reply.find(kLength) + kLength.size());
    size_t body_size = 0;
    QCHECK(absl::SimpleAtoi(length.substr(0, length.find('\r')), &body_size)) << reply;
    if (reply.size() < head_size + kBlankLine.size() + body_size) return;
    QCHECK(absl::SimpleAtoi(reply.substr(reply.find(' '), 4), &open_->status)) << reply;
    done.push_back(std::exchange(open_, nullptr));
  }

  Exchange* open_ = nullptr;
};

}  // namespace

std::unique_ptr<Connection> Connection::Open(const Options& options) {
  if (options.method.empty()) return std::make_unique<HttpConnection>(options);
  return std::make_unique<GrpcConnection>(options);
}

Connection::Connection(const Options& options)
    : fd_(Connect(options.address)), bio_(BIO_new_socket(fd_, BIO_CLOSE)) {
  if (!options.tls_ca.empty()) bio_ = StartTls(bio_, options);
  CHECK(BIO_socket_nbio(fd_, 1));
}

Connection::~Connection() { BIO_free_all(bio_); }

bool Connection::Flush() {
  Encode(out_);
  while (!out_.empty()) {
    size_t size = 0;
    if (BIO_write_ex(bio_, out_.data(), out_.size(), &size) <= 0) {
      QCHECK(BIO_should_retry(bio_)) << "The server closed a connection";
      return false;
    }
    out_.erase(0, size);
  }
  return true;
}

void Connection::Receive(std::vector<Exchange*>& done) {
  // Larger than a TLS record, so that nothing stays behind where epoll cannot see it.
  static std::array<char, 64 << 10> buffer;
  size_t size = 0;
  if (BIO_read_ex(bio_, buffer.data(), buffer.size(), &size) > 0) {
    Decode({buffer.data(), size}, done);
  } else {
    QCHECK(BIO_should_retry(bio_)) << "The server closed a connection";
  }
}

}  // namespace penstock::bench
