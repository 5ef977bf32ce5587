#include "service/net/http_parser.h"

#include <algorithm>
#include <array>
#include <boost/beast/http/basic_parser.hpp>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"

namespace penstock::net {
namespace {

namespace http = boost::beast::http;
using Error = boost::beast::error_code;
using Text = boost::beast::string_view;

constexpr auto kMethods = std::to_array<std::string_view>(
    {"GET", "POST", "HEAD", "PUT", "DELETE", "OPTIONS", "TRACE", "CONNECT", "PATCH"});

// A request of up to this size leaves its memory for the connection's next one.
constexpr size_t kKeptBytes = 4096;

}  // namespace

struct HttpParser::Request {
  // A part of `text`.
  struct Range {
    size_t start = 0;
    size_t size = 0;
  };
  struct Header {
    Range name;
    Range value;
  };

  Range Append(std::string_view part) {
    text.append(part);
    return {.start = text.size() - part.size(), .size = part.size()};
  }
  std::string_view View(Range range) const { return {text.data() + range.start, range.size}; }

  // The target, the headers and the body, in that order.
  std::string text;
  std::string_view method;
  Range target;
  std::vector<Header> headers;
  size_t body_size = 0;
  bool is_http_1_0 = false;
  bool expects_continue = false;
  bool has_transfer_encoding = false;
};

// Copies what Beast finds into a Request. Trailers and chunk extensions are dropped.
class HttpParser::Reader final : public http::basic_parser<true> {
 public:
  Reader(Request& request, const TransportLimits& limits) : request_(request) {
    header_limit(static_cast<uint32_t>(limits.header_bytes));
    body_limit(limits.http_body_bytes);
    eager(true);
  }

 private:
  void on_request_impl(http::verb /*verb*/, Text method, Text target, int version,
                       Error& /*error*/) override {
    const auto* known = std::ranges::find(kMethods, std::string_view(method));
    request_.method = known != kMethods.end() ? *known : "OTHER";
    request_.target = request_.Append(target);
    request_.is_http_1_0 = version == 10;
  }
  void on_field_impl(http::field field, Text name, Text value, Error& /*error*/) override {
    request_.headers.push_back({.name = request_.Append(name), .value = request_.Append(value)});
    if (field == http::field::transfer_encoding) request_.has_transfer_encoding = true;
    if (field == http::field::expect && !request_.is_http_1_0) {
      request_.expects_continue = absl::EqualsIgnoreCase(value, "100-continue");
    }
  }
  size_t on_body_impl(Text part, Error& /*error*/) override {
    request_.body_size += request_.Append(part).size;
    return part.size();
  }
  size_t on_chunk_body_impl(uint64_t /*left*/, Text part, Error& error) override {
    return on_body_impl(part, error);
  }

  void on_response_impl(int /*status*/, Text /*reason*/, int /*version*/,
                        Error& /*error*/) override {}
  void on_trailer_field_impl(http::field /*field*/, Text /*name*/, Text /*value*/,
                             Error& /*error*/) override {}
  void on_header_impl(Error& /*error*/) override {}
  void on_body_init_impl(const boost::optional<uint64_t>& /*size*/, Error& /*error*/) override {}
  void on_chunk_header_impl(uint64_t /*size*/, Text /*extensions*/, Error& /*error*/) override {}
  void on_finish_impl(Error& /*error*/) override {}

  Request& request_;
};

struct HttpParser::State {
  const TransportLimits& limits;
  Request request;
  // Beast needs a new parser for each request.
  std::optional<Reader> reader;
};

HttpParser::HttpParser(const TransportLimits& limits) : state_(new State{.limits = limits}) {
  Reset();
}

HttpParser::~HttpParser() = default;

HttpParser::Result HttpParser::Parse(std::string_view& bytes) {
  Reader& reader = *state_->reader;
  Error error;
  bytes.remove_prefix(reader.put(boost::asio::const_buffer(bytes.data(), bytes.size()), error));
  if (error && error != http::error::need_more) {
    if (error == http::error::header_limit) return Result::kHeadersTooLarge;
    return error == http::error::body_limit ? Result::kBodyTooLarge : Result::kMalformed;
  }
  if (reader.is_done()) return HasClearFraming() ? Result::kComplete : Result::kMalformed;
  // Beast puts no limit on the line that starts a chunk.
  if (bytes.size() > state_->limits.header_bytes) return Result::kHeadersTooLarge;
  return reader.is_header_done() && std::exchange(state_->request.expects_continue, false)
             ? Result::kAwaitsContinue
             : Result::kIncomplete;
}

// If a proxy and this parser disagree on where a request ends, the rest can pass for another
// request. Beast refuses lengths that conflict; this refuses what proxies read in different ways.
bool HttpParser::HasClearFraming() const {
  const Request& request = state_->request;
  if (request.has_transfer_encoding) {
    const auto encodings = headers("transfer-encoding");
    if (encodings.size() > 1 || !absl::EqualsIgnoreCase(encodings[0], "chunked")) return false;
    if (!state_->reader->chunked()) return false;
  } else if (request.body_size == 0) {
    return true;
  }
  return request.method != "HEAD" && request.method != "TRACE" && request.method != "OTHER";
}

void HttpParser::Reset() {
  Request& request = state_->request;
  const bool keep_memory = buffered_bytes() <= kKeptBytes;
  request = {.text = std::move(request.text), .headers = std::move(request.headers)};
  request.text.clear();
  request.headers.clear();
  if (!keep_memory) {
    request.text.shrink_to_fit();
    request.headers.shrink_to_fit();
  }
  state_->reader.emplace(request, state_->limits);
}

size_t HttpParser::buffered_bytes() const {
  return state_->request.text.size() + state_->request.headers.size() * sizeof(Request::Header);
}

std::string_view HttpParser::method() const { return state_->request.method; }

std::string_view HttpParser::target() const { return state_->request.View(state_->request.target); }

absl::InlinedVector<std::string_view, 1> HttpParser::headers(std::string_view name) const {
  const Request& request = state_->request;
  absl::InlinedVector<std::string_view, 1> values;
  for (const Request::Header& header : request.headers) {
    if (header.name.size == name.size() &&
        absl::EqualsIgnoreCase(request.View(header.name), name)) {
      values.push_back(request.View(header.value));
    }
  }
  return values;
}

std::string_view HttpParser::body() const {
  const Request& request = state_->request;
  return std::string_view(request.text).substr(request.text.size() - request.body_size);
}

bool HttpParser::is_http_1_0() const { return state_->request.is_http_1_0; }

bool HttpParser::keep_alive() const { return state_->reader->keep_alive(); }

}  // namespace penstock::net
