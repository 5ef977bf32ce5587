#pragma once

#include <cstdint>

namespace penstock {

// An IANA time zone. The ids are stored; time_zones.h makes them from names.
enum class ZoneId : uint32_t { kUtc = 0 };

// When a caller's monthly and yearly windows begin. A default one is no anchor.
// rules/billing_anchor.h reads and writes its text.
struct BillingAnchor {
  // In March 1973.
  static constexpr uint32_t kFirstMoment = 100'000'000;

  // Below kFirstMoment a date, as days since 1970. From there on a moment, as Unix seconds. It is
  // stored, so its meaning must never change.
  uint32_t code = 0;

  bool empty() const { return code == 0; }
  bool is_date() const { return code < kFirstMoment; }

  friend bool operator==(BillingAnchor, BillingAnchor) = default;
};

// Where a fixed window of a day, a week, a month or a year begins. It is no part of a bucket's
// name, so use survives a change of it.
struct Schedule {
  ZoneId zone = ZoneId::kUtc;
  // Only for a month or a year.
  BillingAnchor anchor;

  friend bool operator==(Schedule, Schedule) = default;
};

}  // namespace penstock
