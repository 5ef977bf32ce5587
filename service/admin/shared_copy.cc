#include "service/admin/shared_copy.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "service/admin/override_lines.h"
#include "service/base/files.h"
#include "service/state/text_file.h"

namespace penstock {
namespace {

constexpr int kVersion = 1;
// The key of the line that names the fleet. An entry's key has a space.
constexpr const char* kFleetKey = "fleet";
// In place of a fleet's name, which has a slash.
constexpr const char* kNoFleet = "none";
constexpr size_t kLeastRoom = 100;

}  // namespace

// Erasures come last, so that a crash cannot leave one without the entry that takes its place.
absl::Status SharedCopyFile::AppendLines(const MapEntries& entries, StateDir::Append append) const {
  for (const bool is_live : {true, false}) {
    for (auto [key, entry] : entries) {
      if (entry.value.has_value() != is_live) continue;
      if (entry.value && kind_.is_binary) entry.value = absl::Base64Escape(entry.value->view());
      const std::string value = entry.Encode();
      // An entry that the store was given by other means may not fit in a line.
      if (key.find_first_of("\t\n") != key.npos || value.find('\n') != value.npos) continue;
      if (absl::Status status = append(OverrideLine(key, value)); !status.ok()) return status;
    }
  }
  return absl::OkStatus();
}

std::optional<MapEntry> SharedCopyFile::Decode(std::string_view text) const {
  std::optional<MapEntry> entry = MapEntry::Decode(text);
  if (!entry || !entry->value || !kind_.is_binary) return entry;
  std::string bytes;
  if (!absl::Base64Unescape(entry->value->view(), &bytes)) return std::nullopt;
  entry->value = std::move(bytes);
  return entry;
}

absl::StatusOr<MapEntries> SharedCopyFile::Load(const std::optional<std::string>& fleet) {
  fleet_ = absl::CHexEscape(fleet.value_or(kNoFleet));
  const std::string path = directory_.PathOf(kind_.file_name);
  const absl::StatusOr<std::string> text = ReadFile(path, /*max_bytes=*/SIZE_MAX);
  if (absl::IsNotFound(text.status())) return MapEntries();
  if (!text.ok()) return text.status();
  // The frame holds only the version. The lines follow it, so that more can be added.
  const std::string frame = text->substr(0, std::min(text->find("\n\n"), text->size() - 1) + 1);
  if (ParseTextFile(kind_.file_name, frame).value_or(TextFile{kVersion}).version != kVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat(path, " is from another version of penstock; run that, or move the file"));
  }
  MapEntries entries;
  std::string saved_fleet;
  size_t written = 0;
  const int damaged = VisitOverrideLines(*text, [&](std::string_view key, std::string_view value) {
    ++written;
    if (key == kFleetKey) {
      saved_fleet = value;
    } else if (std::optional<MapEntry> entry = Decode(value)) {
      entries[std::string(key)] = *std::move(entry);
    }
  });
  if (damaged > 0) {
    directory_.ReportDamage(
        kind_.file_name,
        absl::StrCat(damaged, " ", kind_.content, fleet ? ", until the shared store answers" : ""));
  }
  was_alone_ = saved_fleet == kNoFleet;
  if (fleet && !was_alone_ && !saved_fleet.empty() && saved_fleet != fleet_) return MapEntries();

  // Lines are added to a sound file until it has doubled.
  const size_t most = (2 * entries.size()) + kLeastRoom;
  room_ = damaged == 0 && saved_fleet == fleet_ && written < most ? most - written : 0;
  return entries;
}

absl::Status SharedCopyFile::Save(const MapEntries& changed, const MapEntries& all) {
  const bool is_due = changed.size() > room_;
  absl::Status status;
  if (is_due) status = SaveAll(all);
  // A disk that has no room for a second copy may have room for the changes.
  if (is_due && !IsOutOfRoom(status)) return status;
  std::string lines;
  AppendLines(changed, [&lines](std::string_view line) {
    lines += line;
    return absl::OkStatus();
  }).IgnoreError();
  status = directory_.Extend(kind_.file_name, lines);
  room_ = status.ok() && !is_due ? room_ - changed.size() : 0;
  return status;
}

absl::Status SharedCopyFile::SaveAll(const MapEntries& all) {
  absl::Status status = directory_.Write(kind_.file_name, [&](StateDir::Append append) {
    const absl::Status head =
        append(FrameTextFile(kind_.file_name, {kVersion}) + OverrideLine(kFleetKey, fleet_));
    return head.ok() ? AppendLines(all, append) : head;
  });
  room_ = status.ok() ? all.size() + kLeastRoom : 0;
  return status;
}

void SharedCopyFile::Remove() const { directory_.Remove(kind_.file_name); }

}  // namespace penstock
