#include "service/store/redis/config.h"

#include <event2/http.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "service/base/files.h"
#include "service/store/redis/tls.h"

namespace penstock {
namespace {

using Topology = RedisConfig::Topology;
using Query = std::map<std::string, std::string>;
using Halves = std::pair<std::string_view, std::string_view>;

constexpr int kServerPort = 6379;
constexpr int kSentinelPort = 26379;
constexpr std::array<std::string_view, 9> kSettings = {
    "db", "prefix", "password_file", "sentinel_user", "sentinel_password_file",
    "ca", "cert",   "key",           "server_name"};

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat("store URL: ", parts...));
}

Halves CutAt(std::string_view text, std::string_view separator) {
  return absl::StrSplit(text, absl::MaxSplits(absl::ByString(separator), 1));
}

std::string Decode(std::string_view text) {
  size_t size = 0;
  const std::unique_ptr<char, decltype(&free)> decoded(
      evhttp_uridecode(std::string(text).c_str(), /*decode_plus=*/0, &size), free);
  return {decoded.get(), size};
}

absl::Status ReadQuery(std::string_view text, Query& query) {
  for (const std::string_view item : absl::StrSplit(text, '&', absl::SkipEmpty())) {
    const auto [name, value] = CutAt(item, "=");
    if (std::ranges::find(kSettings, name) == kSettings.end()) {
      return Invalid("unknown setting after '?'; the settings are ", absl::StrJoin(kSettings, ", "),
                     " (in a password, write '?' as %3F)");
    }
    if (!query.emplace(name, Decode(value)).second) return Invalid(name, " is given twice");
  }
  return absl::OkStatus();
}

absl::Status ReadHosts(std::string_view hosts, RedisConfig& config) {
  for (const std::string_view text : absl::StrSplit(hosts, ',')) {
    const std::unique_ptr<evhttp_uri, decltype(&evhttp_uri_free)> uri(
        evhttp_uri_parse(absl::StrCat("//", text).c_str()), evhttp_uri_free);
    const char* host = uri ? evhttp_uri_get_host(uri.get()) : nullptr;
    if (host == nullptr || *host == '\0' || evhttp_uri_get_port(uri.get()) == 0) {
      return Invalid("expected host or host:port");
    }
    const int port = evhttp_uri_get_port(uri.get());
    const int usual = config.topology == Topology::kSentinel ? kSentinelPort : kServerPort;
    config.seeds.push_back({std::string(absl::StripSuffix(absl::StripPrefix(host, "["), "]")),
                            port < 0 ? usual : port});
  }
  if (config.topology == Topology::kStandalone && config.seeds.size() > 1) {
    return Invalid("several hosts need redis+cluster:// or redis+sentinel://");
  }
  return absl::OkStatus();
}

absl::Status ReadPath(std::string_view path, Query& query, RedisConfig& config) {
  if (config.topology == Topology::kSentinel) {
    const auto [name, rest] = CutAt(path, "/");
    if (name.empty()) return Invalid("name the primary, as in redis+sentinel://host/mymaster");
    config.primary_name = Decode(name);
    path = rest;
  }
  if (!query["db"].empty()) {
    if (!path.empty()) return Invalid("the database is given twice");
    path = query["db"];
  }
  if (!path.empty() && (!absl::SimpleAtoi(path, &config.database) || config.database < 0)) {
    return Invalid("the database must be a number");
  }
  if (config.database != 0 && config.topology == Topology::kCluster) {
    return Invalid("a cluster has only database 0");
  }
  return absl::OkStatus();
}

absl::Status ReadPassword(const std::string& path, std::string_view otherwise, RedisLogin& login) {
  if (path.empty()) {
    if (login.password.empty()) login.password = otherwise;
    return absl::OkStatus();
  }
  login.password_file = path;
  login.password = ReadSecret(path).value_or("");
  if (login.password.empty()) return Invalid("cannot read a password from ", path);
  return absl::OkStatus();
}

absl::Status ReadTls(bool enabled, Query& query, RedisConfig& config) {
  const std::string& ca = query["ca"];
  const std::string& cert = query["cert"];
  const std::string& key = query["key"];
  config.tls_name = query["server_name"];
  if (!enabled) {
    if (ca.empty() && cert.empty() && key.empty() && config.tls_name.empty()) return {};
    return Invalid("ca, cert, key and server_name need TLS: begin with rediss");
  }
  if (cert.empty() != key.empty()) return Invalid("cert and key go together");
  config.tls = std::make_shared<StoreTls>(StoreTls::Files{.ca = ca, .cert = cert, .key = key});
  const absl::Status loaded = config.tls->Reload();
  return loaded.ok() ? loaded : Invalid(loaded.message());
}

}  // namespace

std::string RedisAddress::ToString() const {
  if (port == 0) return host;
  return host.find(':') == std::string::npos ? absl::StrCat(host, ":", port)
                                             : absl::StrCat("[", host, "]:", port);
}

RedisLogin TakeLogin(std::string_view& location) {
  const size_t at = location.rfind('@');
  if (at == std::string_view::npos) return {};
  const auto [user, password] = CutAt(location.substr(0, at), ":");
  location.remove_prefix(at + 1);
  return {.user = Decode(user), .password = Decode(password)};
}

absl::StatusOr<RedisConfig> ParseRedisUrl(std::string_view url, std::string_view password,
                                          std::string_view sentinel_password) {
  const auto [scheme, after_scheme] = CutAt(absl::StripAsciiWhitespace(url), "://");
  const auto [protocol, kind] = CutAt(scheme, "+");
  if ((protocol != "redis" && protocol != "rediss") ||
      (!kind.empty() && kind != "cluster" && kind != "sentinel" && scheme != "redis+unix")) {
    return Invalid(
        "expected memory, or a URL that begins with redis://, redis+cluster://, "
        "redis+sentinel:// or redis+unix:// (rediss for TLS)");
  }
  RedisConfig config;
  if (kind == "cluster") config.topology = Topology::kCluster;
  if (kind == "sentinel") config.topology = Topology::kSentinel;

  auto [location, query_text] = CutAt(after_scheme, "?");
  config.login = TakeLogin(location);
  Query query;
  absl::Status status = ReadQuery(query_text, query);
  if (kind == "unix") {
    config.seeds.push_back({.host = Decode(location)});
    if (location.empty()) status.Update(Invalid("expected the path of a socket"));
    status.Update(ReadPath("", query, config));
  } else {
    const auto [hosts, path] = CutAt(location, "/");
    status.Update(ReadHosts(hosts, config));
    status.Update(ReadPath(path, query, config));
  }
  config.sentinel_login.user = query["sentinel_user"];
  if (query.contains("prefix")) config.prefix = query["prefix"];
  if (config.prefix.find_first_of("{}") != std::string::npos) {
    status.Update(Invalid("the prefix may not hold braces, which would put all keys on one node"));
  }
  status.Update(ReadPassword(query["password_file"], password, config.login));
  status.Update(
      ReadPassword(query["sentinel_password_file"], sentinel_password, config.sentinel_login));
  if (!config.login.user.empty() && config.login.password.empty()) {
    status.Update(Invalid("a user needs a password; a password alone is written :password@host"));
  }
  status.Update(ReadTls(protocol == "rediss", query, config));
  if (!status.ok()) return status;
  return config;
}

}  // namespace penstock
