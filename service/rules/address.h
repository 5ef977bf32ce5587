#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"

namespace penstock {

// An IP address. IPv4 is held in its IPv4-mapped form.
struct Address {
  static constexpr int kBits = 128;

  absl::uint128 bits = 0;

  // Reads an address. Ignores spaces, brackets, a zone and a port, so that none of them gives a
  // client a second bucket.
  static std::optional<Address> Parse(std::string_view text);

  bool is_v4() const { return bits >> 32 == 0xffff; }

  std::string ToString() const;

  // Returns the address with all but the first `length` bits cleared.
  Address Prefix(int length) const {
    return {length == 0 ? 0 : bits & (absl::Uint128Max() << (kBits - length))};
  }

  friend bool operator==(const Address&, const Address&) = default;
  friend std::strong_ordering operator<=>(const Address& a, const Address& b) {
    return static_cast<__uint128_t>(a.bits) <=> static_cast<__uint128_t>(b.bits);
  }
};

struct Network {
  Address first;
  // The prefix length out of 128 bits, for IPv4 too.
  int length = Address::kBits;

  // Reads "10.0.0.0/8", "2001:db8::/32" or one address.
  static std::optional<Network> Parse(std::string_view text);

  // An IPv6 network, even ::/0, has no IPv4 address.
  bool Contains(Address address) const {
    return address.Prefix(length) == first && address.is_v4() == first.is_v4();
  }

  // Returns "10.0.0.0/8" or "2001:db8::/32".
  std::string ToString() const;

  friend auto operator<=>(const Network&, const Network&) = default;

  template <typename State>
  friend State AbslHashValue(State state, const Network& network) {
    return State::combine(std::move(state), network.first.bits, network.length);
  }
};

// 64:ff9b::/96.
inline constexpr Network kWellKnownNat64Prefix = {
    .first = {absl::MakeUint128(0x0064'ff9b'0000'0000, 0)}, .length = 96};

// Reads an IPv6 network of a length that RFC 6052 allows.
absl::StatusOr<Network> ParseNat64Prefix(std::string_view text);

// Returns the IPv4 address that a NAT64 gateway put into `address` under one of `prefixes`, or else
// `address` itself.
Address UndoNat64(Address address, std::span<const Network> prefixes);

// Finds the networks that contain an address, in logarithmic time.
class NetworkIndex {
 public:
  NetworkIndex() = default;
  explicit NetworkIndex(const absl::btree_map<Network, uint32_t>& ids);

  // Appends the ids of the networks that contain `address`, the narrowest first.
  void Find(Address address, std::vector<uint32_t>& ids) const;

 private:
  struct Entry {
    Network network;
    uint32_t id = 0;
    // The narrowest network around this one, counted from 1; zero if none.
    uint32_t parent = 0;
  };

  // The networks, sorted. Two networks are either apart or one inside the other.
  std::vector<Entry> entries_;
};

}  // namespace penstock
