#include "service/rules/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include "absl/numeric/bits.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "service/rules/spelling.h"

namespace penstock {
namespace {

constexpr int kV4Bits = 32;

Address FromV4(uint32_t bits) { return {(uint64_t{0xffff} << kV4Bits) | bits}; }

std::optional<Address> ParseBare(std::string_view text, int family) {
  std::array<char, INET6_ADDRSTRLEN> terminated{};
  if (text.size() >= terminated.size() || absl::StrContains(text, '\0')) return std::nullopt;
  text.copy(terminated.data(), text.size());
  std::array<uint32_t, 4> words{};
  if (inet_pton(family, terminated.data(), words.data()) != 1) return std::nullopt;
  if (family == AF_INET) return FromV4(ntohl(words[0]));
  Address address;
  for (const uint32_t word : words) address.bits = (address.bits << kV4Bits) | ntohl(word);
  return address;
}

std::optional<Address> ParseV6(std::string_view text) {
  return ParseBare(text.substr(0, text.find('%')), AF_INET6);
}

bool IsPortOrNothing(std::string_view text) {
  uint32_t port = 0;
  return text.empty() ||
         (text.front() == ':' && absl::SimpleAtoi(text.substr(1), &port) && port <= UINT16_MAX);
}

}  // namespace

std::optional<Address> Address::Parse(std::string_view text) {
  if (const std::optional<Address> usual = ParseBare(text, AF_INET)) return usual;
  text = absl::StripAsciiWhitespace(text);
  if (text.starts_with('[')) {
    const size_t end = text.find(']');
    if (end == std::string_view::npos || !IsPortOrNothing(text.substr(end + 1))) {
      return std::nullopt;
    }
    return ParseV6(text.substr(1, end - 1));
  }
  const std::string_view host = text.substr(0, text.find(':'));
  if (IsPortOrNothing(text.substr(host.size()))) return ParseBare(host, AF_INET);
  return ParseV6(text);
}

std::optional<Network> Network::Parse(std::string_view text) {
  const std::string_view host = text.substr(0, text.find('/'));
  const bool is_v6 = absl::StrContains(host, ':');
  const auto address = ParseBare(absl::StripAsciiWhitespace(host), is_v6 ? AF_INET6 : AF_INET);
  if (!address) return std::nullopt;
  const int most = is_v6 ? Address::kBits : kV4Bits;
  int length = most;
  if (host.size() < text.size() && !absl::SimpleAtoi(text.substr(host.size() + 1), &length)) {
    return std::nullopt;
  }
  if (length < 0 || length > most) return std::nullopt;
  length += Address::kBits - most;
  return Network{.first = address->Prefix(length), .length = length};
}

std::string Address::ToString() const {
  const std::array bytes = {absl::byteswap(absl::Uint128High64(bits)),
                            absl::byteswap(absl::Uint128Low64(bits))};
  const in_addr v4 = {htonl(static_cast<uint32_t>(bits))};
  std::array<char, INET6_ADDRSTRLEN> text{};
  return is_v4() ? inet_ntop(AF_INET, &v4, text.data(), text.size())
                 : inet_ntop(AF_INET6, bytes.data(), text.data(), text.size());
}

std::string Network::ToString() const {
  return absl::StrCat(first.ToString(), "/",
                      first.is_v4() ? length - (Address::kBits - kV4Bits) : length);
}

absl::StatusOr<Network> ParseNat64Prefix(std::string_view text) {
  constexpr std::array kLengths = {32, 40, 48, 56, 64, 96};
  const std::optional<Network> prefix = Network::Parse(text);
  if (prefix && !prefix->first.is_v4() && std::ranges::count(kLengths, prefix->length) > 0) {
    return *prefix;
  }
  return absl::InvalidArgumentError(
      Quoted(text) + " is not a NAT64 prefix: an IPv6 network of length 32, 40, 48, 56, 64 or 96");
}

Address UndoNat64(Address address, std::span<const Network> prefixes) {
  if (address.is_v4()) return address;
  int length = 0;
  for (const Network& prefix : prefixes) {
    if (prefix.Contains(address)) length = std::max(length, prefix.length);
  }
  if (length == 0) return address;
  absl::uint128 bits = address.bits;
  // After a prefix of up to 64 bits, the IPv4 address skips the ninth byte.
  if (length <= 64)
    bits = absl::MakeUint128(absl::Uint128High64(bits), absl::Uint128Low64(bits) << 8);
  return FromV4(static_cast<uint32_t>(bits >> (Address::kBits - length - kV4Bits)));
}

NetworkIndex::NetworkIndex(const absl::btree_map<Network, uint32_t>& ids) {
  for (const auto& [network, id] : ids) {
    auto parent = static_cast<uint32_t>(entries_.size());
    // Not Contains: IPv4 lies in the midst of IPv6, and a search may land on it.
    while (parent != 0) {
      const Entry& outer = entries_[parent - 1];
      if (network.first.Prefix(outer.network.length) == outer.network.first) break;
      parent = outer.parent;
    }
    entries_.push_back({.network = network, .id = id, .parent = parent});
  }
}

void NetworkIndex::Find(Address address, std::vector<uint32_t>& ids) const {
  const auto after = std::ranges::upper_bound(
      entries_, address, {}, [](const Entry& entry) { return entry.network.first; });
  for (auto at = static_cast<size_t>(after - entries_.begin()); at != 0;) {
    const Entry& entry = entries_[at - 1];
    if (entry.network.Contains(address)) ids.push_back(entry.id);
    at = entry.parent;
  }
}

}  // namespace penstock
