#include "tests/net/test_client.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace penstock::net {
namespace {

constexpr size_t kFrameHeaderBytes = 9;
constexpr size_t kMaxPayloadBytes = 16'384;

uint32_t Number(std::string_view big_endian) {
  uint32_t number = 0;
  for (const char byte : big_endian) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

// HPACK's string literal, without Huffman coding.
std::string Literal(std::string_view text) {
  std::string encoded(1, static_cast<char>(std::min<size_t>(text.size(), 127)));
  if (text.size() >= 127) {
    size_t rest = text.size() - 127;
    for (; rest >= 128; rest /= 128) encoded.push_back(static_cast<char>(128 + rest % 128));
    encoded.push_back(static_cast<char>(rest));
  }
  return encoded.append(text);
}

}  // namespace

TestSocket::TestSocket(const std::string& address) {
  std::string_view rest = address;
  if (absl::ConsumePrefix(&rest, "unix:")) {
    sockaddr_un path = {.sun_family = AF_UNIX};
    rest.copy(path.sun_path, sizeof path.sun_path - 1);
    fd_ = UniqueFd(socket(AF_UNIX, SOCK_STREAM, 0));
    connected_ = connect(fd_.get(), reinterpret_cast<sockaddr*>(&path), sizeof path) == 0;
  } else {
    const size_t colon = rest.rfind(':');
    const std::string host(absl::StripSuffix(absl::StripPrefix(rest.substr(0, colon), "["), "]"));
    addrinfo* found = nullptr;
    CHECK(getaddrinfo(host.c_str(), &address[colon + 1], nullptr, &found) == 0);
    fd_ = UniqueFd(socket(found->ai_family, SOCK_STREAM, 0));
    connected_ = connect(fd_.get(), found->ai_addr, found->ai_addrlen) == 0;
    freeaddrinfo(found);
    const int on = 1;
    setsockopt(fd_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  const timeval patience = {.tv_sec = 30};
  setsockopt(fd_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  setsockopt(fd_.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

bool TestSocket::Write(std::string_view bytes) {
  return send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

size_t TestSocket::Offer(std::string_view bytes) {
  pollfd writable = {.fd = fd_.get(), .events = POLLOUT};
  if (poll(&writable, 1, /*timeout=*/300) == 0) return 0;
  return std::max<ssize_t>(send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT),
                           0);
}

bool TestSocket::Fill() {
  std::array<char, 4096> buffer;
  const ssize_t size = recv(fd_.get(), buffer.data(), buffer.size(), 0);
  timed_out_ = size < 0 && errno == EAGAIN;
  if (size > 0) received_.append(buffer.data(), size);
  return size > 0;
}

std::string TestSocket::Read(size_t size) {
  while (received_.size() < size && Fill()) continue;
  std::string bytes = received_.substr(0, size);
  received_.erase(0, size);
  return bytes;
}

std::string TestSocket::ReadThrough(std::string_view end) {
  while (received_.find(end) == std::string::npos) {
    if (!Fill()) return Read(received_.size());
  }
  return Read(received_.find(end) + end.size());
}

void TestSocket::EndWriting() { shutdown(fd_.get(), SHUT_WR); }

bool TestSocket::AwaitClose() {
  while (Fill()) received_.clear();
  return !timed_out_;
}

std::string BigEndian(uint32_t number) {
  const uint32_t swapped = htonl(number);
  return {reinterpret_cast<const char*>(&swapped), sizeof swapped};
}

std::string Frame(uint8_t type, uint8_t flags, uint32_t stream, std::string_view payload) {
  return absl::StrCat(BigEndian(payload.size() << 8 | type),
                      std::string(1, static_cast<char>(flags)), BigEndian(stream), payload);
}

std::string Framed(std::string_view message, char flag) {
  return absl::StrCat(std::string(1, flag), BigEndian(message.size()), message);
}

std::string HeaderBlock(std::string_view method, const Headers& changes) {
  Headers headers = changes;
  headers.insert({{":authority", "test"},
                  {":method", "POST"},
                  {":path", absl::StrCat(method.starts_with('/') ? "" : "/test.Test/", method)},
                  {":scheme", "http"},
                  {"content-type", "application/grpc"},
                  {"te", "trailers"}});
  std::string block;
  for (const auto& [name, value] : headers) {
    absl::StrAppend(&block, std::string(1, '\0'), Literal(name), Literal(value));
  }
  return block;
}

absl::StatusCode TestClient::Response::status() const {
  const auto found = headers.find("grpc-status");
  if (found == headers.end()) return absl::StatusCode::kUnknown;
  return static_cast<absl::StatusCode>(std::stoi(found->second));
}

TestClient::TestClient(const std::string& address, uint32_t window) : socket_(address) {
  nghttp2_hd_inflate_new(&inflater_);
  const std::string setting = BigEndian(NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE).substr(2);
  socket_.Write(absl::StrCat(kPreface, Frame(NGHTTP2_SETTINGS, 0, 0, setting + BigEndian(window)),
                             Frame(NGHTTP2_WINDOW_UPDATE, 0, 0, BigEndian(1U << 30))));
}

TestClient::~TestClient() { nghttp2_hd_inflate_del(inflater_); }

uint32_t TestClient::Open(std::string_view method, const Headers& changes) {
  const uint32_t id = NextId();
  const std::string block = HeaderBlock(method, changes);
  for (size_t at = 0; at < block.size(); at += kMaxPayloadBytes) {
    socket_.Write(Frame(at == 0 ? NGHTTP2_HEADERS : NGHTTP2_CONTINUATION,
                        at + kMaxPayloadBytes >= block.size() ? NGHTTP2_FLAG_END_HEADERS : 0, id,
                        block.substr(at, kMaxPayloadBytes)));
  }
  return id;
}

void TestClient::Send(uint32_t id, std::string_view bytes, bool end) {
  do {
    const std::string_view piece = bytes.substr(0, kMaxPayloadBytes);
    bytes.remove_prefix(piece.size());
    credit_[0] -= std::ssize(piece);
    credit_[id] -= std::ssize(piece);
    while (kFirstWindow + credit_[0] < 0 || initial_window_ + credit_[id] < 0) {
      if (!ReadFrame() || responses_[id].ended) return;
    }
    socket_.Write(
        Frame(NGHTTP2_DATA, end && bytes.empty() ? NGHTTP2_FLAG_END_STREAM : 0, id, piece));
  } while (!bytes.empty());
}

uint32_t TestClient::Start(std::string_view method, std::string_view message,
                           const Headers& changes) {
  const uint32_t id = Open(method, changes);
  Send(id, Framed(message));
  return id;
}

void TestClient::Cancel(uint32_t id) {
  socket_.Write(Frame(NGHTTP2_RST_STREAM, 0, id, BigEndian(NGHTTP2_CANCEL)));
}

const TestClient::Response& TestClient::Await(uint32_t id) {
  const Response& response = responses_[id];
  while (!response.ended && !response.reset && ReadFrame()) continue;
  return response;
}

const TestClient::Response& TestClient::Call(std::string_view method, std::string_view message,
                                             const Headers& changes) {
  return Await(Start(method, message, changes));
}

const TestClient::Response& TestClient::CallRaw(std::string_view method, std::string_view body,
                                                const Headers& changes) {
  const uint32_t id = Open(method, changes);
  Send(id, body);
  return Await(id);
}

bool TestClient::Ping() {
  socket_.Write(Frame(NGHTTP2_PING, 0, 0, "12345678"));
  for (const int before = pongs_; pongs_ == before;) {
    if (!ReadFrame()) return false;
  }
  return true;
}

bool TestClient::ReadFrame() {
  const std::string header = socket_.Read(kFrameHeaderBytes);
  if (header.size() < kFrameHeaderBytes) return false;
  const std::string payload = socket_.Read(Number(header.substr(0, 3)));
  const uint32_t id = Number(header.substr(5));
  // END_STREAM and ACK are the same bit.
  const bool flagged = (header[4] & 1) != 0;
  switch (header[3]) {
    case NGHTTP2_HEADERS:
      Inflate(payload, responses_[id].headers);
      responses_[id].ended = flagged;
      break;
    case NGHTTP2_DATA:
      responses_[id].data += payload;
      responses_[id].ended = flagged;
      break;
    case NGHTTP2_RST_STREAM:
      responses_[id].reset = Number(payload);
      break;
    case NGHTTP2_SETTINGS:
      if (!flagged) OnSettings(payload);
      break;
    case NGHTTP2_PING:
      pongs_ += flagged ? 1 : 0;
      if (!flagged) socket_.Write(Frame(NGHTTP2_PING, NGHTTP2_FLAG_ACK, 0, payload));
      break;
    case NGHTTP2_GOAWAY:
      goaways_.push_back({Number(payload.substr(0, 4)), Number(payload.substr(4, 4))});
      break;
    case NGHTTP2_WINDOW_UPDATE:
      credit_[id] += Number(payload);
      break;
    default:
      break;
  }
  return true;
}

void TestClient::OnSettings(std::string_view payload) {
  for (; !payload.empty(); payload.remove_prefix(6)) {
    if (Number(payload.substr(0, 2)) == NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE) {
      initial_window_ = Number(payload.substr(2, 4));
    }
  }
  socket_.Write(Frame(NGHTTP2_SETTINGS, NGHTTP2_FLAG_ACK, 0));
}

void TestClient::Inflate(std::string_view block, Headers& headers) {
  for (int flags = 0; (flags & NGHTTP2_HD_INFLATE_FINAL) == 0;) {
    nghttp2_nv field = {};
    const nghttp2_ssize used = nghttp2_hd_inflate_hd3(
        inflater_, &field, &flags, reinterpret_cast<const uint8_t*>(block.data()), block.size(), 1);
    CHECK(used >= 0);
    block.remove_prefix(used);
    if ((flags & NGHTTP2_HD_INFLATE_EMIT) != 0) {
      headers[{field.name, field.name + field.namelen}] = {field.value,
                                                           field.value + field.valuelen};
    }
  }
  nghttp2_hd_inflate_end_headers(inflater_);
}

}  // namespace penstock::net
