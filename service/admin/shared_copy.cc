#include "service/admin/shared_copy.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "service/admin/override_lines.h"
#include "service/base/files.h"
#include "service/state/text_file.h"

namespace penstock {
namespace {

constexpr std::string_view kFileName = "shared-overrides";
constexpr int kVersion = 1;
// The key of the line that names the fleet. An override's key has a space.
constexpr const char* kFleetKey = "fleet";
constexpr size_t kLeastRoom = 100;

// An entry that the store was given by other means may not fit in a line.
std::string LinesOf(const MapEntries& entries) {
  std::string lines;
  for (const auto& [key, entry] : entries) {
    const std::string value = entry.Encode();
    if (key.find_first_of("\t\n") == std::string::npos && value.find('\n') == std::string::npos) {
      lines += OverrideLine(key, value);
    }
  }
  return lines;
}

}  // namespace

absl::StatusOr<MapEntries> SharedCopyFile::Load(const std::optional<std::string>& fleet) {
  fleet_ = absl::CHexEscape(fleet.value_or(""));
  const std::string path = directory_.PathOf(kFileName);
  const absl::StatusOr<std::string> text = ReadFile(path, /*max_bytes=*/SIZE_MAX);
  if (absl::IsNotFound(text.status())) return MapEntries();
  if (!text.ok()) return text.status();
  // The frame holds only the version. The lines follow it, so that more can be added.
  const std::string frame = text->substr(0, std::min(text->find("\n\n"), text->size() - 1) + 1);
  if (ParseTextFile(kFileName, frame).value_or(TextFile{kVersion}).version != kVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat(path, " is from another version of penstock; run that, or move the file"));
  }
  std::map<std::string, std::string> lines;
  const int damaged = ReadOverrideLines(*text, lines);
  if (damaged > 0) {
    directory_.ReportDamage(
        kFileName, absl::StrCat(damaged, " overrides or bans, until the shared store answers"));
  }
  const auto saved_fleet = lines.extract(kFleetKey);
  if (fleet && saved_fleet && saved_fleet.mapped() != fleet_) return MapEntries();

  MapEntries entries;
  for (const auto& [key, value] : lines) {
    if (const auto entry = MapEntry::Decode(value)) entries.emplace(key, *entry);
  }
  // Lines are added to a sound file until it has doubled.
  const auto written = static_cast<size_t>(std::ranges::count(*text, '\n') / 2);
  const size_t most = (2 * entries.size()) + kLeastRoom;
  room_ = damaged == 0 && saved_fleet && written < most ? most - written : 0;
  return entries;
}

absl::Status SharedCopyFile::Save(const MapEntries& changed, const MapEntries& all) {
  const bool is_due = changed.size() > room_;
  absl::Status status;
  if (is_due) status = SaveAll(all);
  // A disk that has no room for a second copy may have room for the changes.
  if (is_due && !IsOutOfRoom(status)) return status;
  status = directory_.Extend(kFileName, LinesOf(changed));
  room_ = status.ok() && !is_due ? room_ - changed.size() : 0;
  return status;
}

absl::Status SharedCopyFile::SaveAll(const MapEntries& all) {
  absl::Status status =
      directory_.Write(kFileName, absl::StrCat(FrameTextFile(kFileName, {kVersion}),
                                               OverrideLine(kFleetKey, fleet_), LinesOf(all)));
  room_ = status.ok() ? all.size() + kLeastRoom : 0;
  return status;
}

void SharedCopyFile::Remove() const { directory_.Remove(kFileName); }

}  // namespace penstock
