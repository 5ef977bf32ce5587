#pragma once

#include <cstdint>

#include "service/algorithms/limit.h"
#include "service/base/time.h"

// Where fixed windows begin and end on the wall clock.
namespace penstock {

// The window of a limit's present schedule that holds some moment.
struct Window {
  Micros start{};
  Micros end{};
  Micros next_end{};
  // Whether `next_end` was moved to the last day of a short month, where other anchors end too.
  bool next_end_is_moved = false;
};

Window WindowAt(const Limit& limit, Micros wall);

// The ends, other than the present window's, at which a bucket's window is still in force: it
// began under another schedule, or on an instance whose clock is just ahead. Any other end that
// has yet to come shows that the wall clock has stepped back.
struct EndsInForce {
  Micros latest{};
  // Zero if there is no exception.
  Micros except{};

  bool Has(Micros end) const { return end <= latest && end != except; }
};

EndsInForce EndsInForceAt(const Limit& limit, const Window& present, Micros wall);

// Returns Bucket::kept_days for a window of this limit. Any caller may be given a billing anchor,
// so months and years are always kept. Days and weeks are many, and are kept only under a zone.
constexpr uint16_t KeptDays(const Limit& limit) {
  if (limit.calendar == Calendar::kYear) return 366;
  if (limit.calendar == Calendar::kMonth) return 31;
  if (limit.schedule.zone == ZoneId::kUtc) return 0;
  return limit.calendar == Calendar::kWeek ? 7 : 1;
}

}  // namespace penstock
