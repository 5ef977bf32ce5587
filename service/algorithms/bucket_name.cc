#include "service/algorithms/bucket_name.h"

#include <tuple>

namespace penstock {

PlaceInGroup PlaceOf(std::span<const Limit> limits, size_t index) {
  const auto group = [limits](size_t i) {
    return std::tuple(limits[i].algorithm, limits[i].period, limits[i].calendar);
  };
  const auto size = [limits](size_t i) {
    return std::tuple(limits[i].count, Capacity(limits[i]), limits[i].slots, i);
  };
  PlaceInGroup place;
  for (size_t other = 0; other < limits.size(); ++other) {
    if (other == index || group(other) != group(index)) continue;
    ++place.size;
    if (size(other) < size(index)) ++place.rank;
  }
  return place;
}

}  // namespace penstock
