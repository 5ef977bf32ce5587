#include "service/algorithms/time_zones.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <string>

#include "absl/base/call_once.h"
#include "absl/base/no_destructor.h"
#include "absl/container/node_hash_map.h"
#include "absl/crc/crc32c.h"
#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/internal/cctz/include/cctz/zone_info_source.h"
#include "service/algorithms/zone_files.h"

namespace penstock {
namespace {

using absl::time_internal::cctz::ZoneInfoSource;
using embedded::kZoneFiles;
using embedded::ZoneFile;

// Abseil keeps zones by name, and under its plain name may already have the host's.
constexpr std::string_view kEmbedded = "penstock:";

class BytesSource final : public ZoneInfoSource {
 public:
  explicit BytesSource(std::string_view bytes) : rest_(bytes) {}

  size_t Read(void* into, size_t size) override {
    const size_t read = rest_.copy(static_cast<char*>(into), size);
    rest_.remove_prefix(read);
    return read;
  }

  int Skip(size_t size) override {
    if (size > rest_.size()) return -1;
    rest_.remove_prefix(size);
    return 0;
  }

 private:
  std::string_view rest_;
};

const ZoneFile* FindFile(std::string_view name) {
  const ZoneFile* file = std::ranges::find(kZoneFiles, name, &ZoneFile::name);
  return file == std::end(kZoneFiles) ? nullptr : file;
}

std::unique_ptr<ZoneInfoSource> OpenZone(
    const std::string& name,
    const std::function<std::unique_ptr<ZoneInfoSource>(const std::string&)>& open_from_host) {
  if (!name.starts_with(kEmbedded)) return open_from_host(name);
  return std::make_unique<BytesSource>(FindFile(absl::StripPrefix(name, kEmbedded))->bytes);
}

// Set before any thread starts. A definition of the variable would win or lose by link order.
[[maybe_unused]] const auto kOpensZones =
    absl::time_internal::cctz_extension::zone_info_source_factory = OpenZone;

ZoneId IdOf(std::string_view name) {
  return name == "UTC" ? ZoneId::kUtc : ZoneId{static_cast<uint32_t>(absl::ComputeCrc32c(name))};
}

struct Zone {
  std::string_view name;
  absl::once_flag loaded;
  absl::TimeZone time_zone;
};

Zone& ZoneOf(ZoneId id) {
  using Zones = absl::node_hash_map<ZoneId, Zone>;
  static absl::NoDestructor<Zones> zones([] {
    Zones all;
    for (const ZoneFile& file : kZoneFiles) all[IdOf(file.name)].name = file.name;
    CHECK(all.size() == std::size(kZoneFiles)) << "two time zones have one id";
    return all;
  }());
  const auto found = zones->find(id);
  return (found != zones->end() ? found : zones->find(ZoneId::kUtc))->second;
}

}  // namespace

std::optional<ZoneId> FindZone(std::string_view name) {
  if (FindFile(name) == nullptr) return std::nullopt;
  TimeZoneOf(IdOf(name));
  return IdOf(name);
}

std::string_view NearestZoneName(std::string_view name,
                                 size_t (*distance)(std::string_view, std::string_view)) {
  const auto city_of = [](std::string_view zone) { return zone.substr(zone.rfind('/') + 1); };
  const auto remoteness = [&](const ZoneFile& file) {
    const size_t whole = distance(name, file.name);
    return std::pair(std::min(whole, distance(city_of(name), city_of(file.name))), whole);
  };
  return std::ranges::min_element(kZoneFiles, {}, remoteness)->name;
}

std::string_view ZoneName(ZoneId id) { return ZoneOf(id).name; }

absl::TimeZone TimeZoneOf(ZoneId id) {
  if (id == ZoneId::kUtc) return absl::UTCTimeZone();
  Zone& zone = ZoneOf(id);
  absl::call_once(zone.loaded, [&zone] {
    CHECK(absl::LoadTimeZone(absl::StrCat(kEmbedded, zone.name), &zone.time_zone)) << zone.name;
  });
  return zone.time_zone;
}

}  // namespace penstock
