#include "service/algorithms/window.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "absl/time/civil_time.h"
#include "absl/time/time.h"
#include "service/algorithms/time_zones.h"

namespace penstock {
namespace {

constexpr absl::CivilDay kEpoch(1970, 1, 1);
constexpr absl::CivilDay kFirstMonday(1970, 1, 5);
// By Calendar, and before a change of daylight saving time.
constexpr std::array kLongestWindow = {std::chrono::days(1), std::chrono::days(7),
                                       std::chrono::days(31), std::chrono::days(366)};
constexpr Micros kLargestDaylightShift = std::chrono::hours(2);

// Numbers the windows of one schedule, from about 1970.
class Boundaries {
 public:
  explicit Boundaries(const Limit& limit)
      : calendar_(limit.calendar), zone_(TimeZoneOf(limit.schedule.zone)) {
    const BillingAnchor anchor = limit.schedule.anchor;
    anchor_ = anchor.is_date() ? absl::CivilSecond(kEpoch + anchor.code)
                               : absl::ToCivilSecond(absl::FromUnixSeconds(anchor.code), zone_);
  }

  Window At(Micros wall) const {
    int64_t number = Near(absl::ToCivilDay(absl::FromUnixMicros(wall.count()), zone_));
    Window window = {.start = StartOf(number)};
    while (window.start > wall) window.start = StartOf(--number);
    window.end = StartOf(++number);
    while (window.end <= wall) window.start = std::exchange(window.end, StartOf(++number));
    window.next_end = StartOf(number + 1);
    window.next_end_is_moved = CivilStartOf(number + 1).day() < anchor_.day();
    return window;
  }

 private:
  // Returns the number of the window that holds `day`, or of one beside it.
  int64_t Near(absl::CivilDay day) const {
    if (calendar_ == Calendar::kNone) return day - kEpoch;
    if (calendar_ == Calendar::kWeek) return (day - kFirstMonday) / 7;
    if (calendar_ == Calendar::kYear) return day.year() - kEpoch.year();
    return absl::CivilMonth(day) - absl::CivilMonth(kEpoch);
  }

  absl::CivilSecond CivilStartOf(int64_t number) const {
    if (calendar_ == Calendar::kNone) return kEpoch + number;
    if (calendar_ == Calendar::kWeek) return kFirstMonday + (number * 7);
    const absl::CivilMonth month = calendar_ == Calendar::kMonth
                                       ? absl::CivilMonth(kEpoch) + number
                                       : absl::CivilMonth(kEpoch.year() + number, anchor_.month());
    const int last_day = (absl::CivilDay(month + 1) - 1).day();
    return absl::CivilSecond(month.year(), month.month(), std::min(anchor_.day(), last_day),
                             anchor_.hour(), anchor_.minute(), anchor_.second());
  }

  // A local time that the zone skips is the moment of the skip. One that it repeats is the first.
  Micros StartOf(int64_t number) const {
    return Micros(absl::ToUnixMicros(absl::FromCivil(CivilStartOf(number), zone_)));
  }

  Calendar calendar_;
  absl::TimeZone zone_;
  // With no anchor, the start of a 1 January.
  absl::CivilSecond anchor_;
};

// One decision asks for the same window several times.
Window CalendarWindowAt(const Limit& limit, Micros wall) {
  struct Known {
    Schedule schedule;
    Window window;
  };
  thread_local std::array<Known, kLongestWindow.size()> by_calendar;
  Known& known = by_calendar[static_cast<size_t>(limit.calendar)];
  if (known.schedule != limit.schedule || wall < known.window.start || wall >= known.window.end) {
    known = {.schedule = limit.schedule, .window = Boundaries(limit).At(wall)};
  }
  return known.window;
}

}  // namespace

Window WindowAt(const Limit& limit, Micros wall) {
  if (limit.calendar != Calendar::kNone || limit.schedule.zone != ZoneId::kUtc) {
    return CalendarWindowAt(limit, wall);
  }
  const Micros start = wall - wall % limit.period;
  return {.start = start, .end = start + limit.period, .next_end = start + 2 * limit.period};
}

Micros WindowEnd(const Limit& limit, Micros wall) { return WindowAt(limit, wall).end; }

EndsInForce EndsInForceAt(const Limit& limit, const Window& present, Micros wall) {
  const Micros ahead = wall + kWindowTolerance;
  const Micros end_ahead = ahead < present.end ? present.end : WindowEnd(limit, ahead);
  if (!TakesSchedule(limit)) return {.latest = end_ahead};
  const bool may_end_at_next = end_ahead > present.end || present.next_end_is_moved;
  return {
      .latest = ahead + kLongestWindow[static_cast<size_t>(limit.calendar)] + kLargestDaylightShift,
      .except = may_end_at_next ? Micros::zero() : present.next_end};
}

}  // namespace penstock
