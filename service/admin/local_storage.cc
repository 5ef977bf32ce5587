// Keeps overrides in a file of the state directory, whose format docs/state.md describes.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "service/admin/override_storage.h"
#include "service/base/files.h"
#include "service/observe/logging/logging.h"
#include "service/state/text_file.h"
#include "service/upgrade/overrides_v1.h"

namespace penstock {
namespace {

constexpr std::string_view kFileName = "overrides";
constexpr int kVersion = 2;

std::string LineChecksum(std::string_view key, std::string_view value) {
  return ChecksumOf(absl::StrCat(kVersion, "\t", key, "\t", value));
}

// An empty value erases the key. The line has a newline of its own at each end, so that a
// damaged newline cannot join it to its neighbour.
std::string LineOf(std::string_view key, std::string_view value) {
  return absl::StrCat("\n", LineChecksum(key, value), "\t", key, "\t", value, "\n");
}

// Applies each line of `text` whose checksum holds. Returns how many other lines have an entry.
int ReadLines(std::string_view text, OverrideStorage::Entries& entries) {
  int damaged = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits('\t', 2));
    if (parts.size() < 3 || parts[0] != LineChecksum(parts[1], parts[2])) {
      damaged += parts.size() > 1 ? 1 : 0;
    } else if (parts[2].empty()) {
      entries.erase(parts[1]);
    } else {
      entries[parts[1]] = parts[2];
    }
  }
  return damaged;
}

class LocalStorage final : public OverrideStorage {
 public:
  explicit LocalStorage(const StateDir* directory) : directory_(directory) {}

  absl::Status Open(OnChange on_change) override {
    on_change_ = std::move(on_change);
    if (directory_ != nullptr) {
      if (absl::Status status = Load(); !status.ok()) return status;
    }
    on_change_(entries_);
    return absl::OkStatus();
  }

  absl::Status Write(const Changes& changes) override {
    Entries next = entries_;
    for (const auto& [key, value] : changes) {
      if (value) {
        next[key] = *value;
      } else {
        next.erase(key);
      }
    }
    if (directory_ != nullptr) {
      absl::Status saved = SaveAll(next);
      if (IsOutOfRoom(saved) && SaveChanges(changes).ok()) saved = absl::OkStatus();
      if (!saved.ok()) return absl::UnavailableError(saved.message());
    }
    entries_ = std::move(next);
    on_change_(entries_);
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::string> ReadText() const {
    return ReadFile(directory_->PathOf(kFileName), /*max_bytes=*/SIZE_MAX);
  }

  absl::Status Load() {
    const absl::StatusOr<std::string> text = ReadText();
    if (!text.ok()) return absl::IsNotFound(text.status()) ? absl::OkStatus() : text.status();
    const std::optional<TextFile> file = ParseTextFile(kFileName, *text);
    if (!file) {
      const int damaged = ReadLines(*text, entries_);
      directory_->ReportDamage(kFileName, absl::StrCat("at least ", damaged, " overrides or bans; ",
                                                       entries_.size(), " are in force"));
    } else if (file->version == 1) {
      entries_ = ReadOverridesV1(file->body);
    } else if (file->version == kVersion) {
      ReadLines(file->body, entries_);
      return absl::OkStatus();
    } else {
      return absl::FailedPreconditionError(
          absl::StrCat(directory_->PathOf(kFileName),
                       " is from another version of penstock; run that, or move the file"));
    }
    if (const absl::Status saved = SaveAll(entries_); !saved.ok()) {
      LOG(WARNING) << "The overrides are in force, but their file could not be rewritten"
                   << Field("error", saved.message());
    }
    return absl::OkStatus();
  }

  absl::Status SaveAll(const Entries& entries) const {
    std::string body;
    for (const auto& [key, value] : entries) body += LineOf(key, value);
    return directory_->Write(kFileName, FrameTextFile(kFileName, {kVersion, body}));
  }

  // Adds the changes to the end of the file, for a disk that has no room for a second copy.
  absl::Status SaveChanges(const Changes& changes) const {
    const absl::StatusOr<std::string> text = ReadText();
    if (!text.ok()) return text.status();
    if (ParseTextFile(kFileName, *text).value_or(TextFile()).version != kVersion) {
      return absl::FailedPreconditionError("the file must be rewritten first");
    }
    std::string lines;
    for (const auto& [key, value] : changes) lines += LineOf(key, value.value_or(""));
    return directory_->Extend(kFileName, lines + ChecksumLine(*text + lines));
  }

  const StateDir* directory_;
  OnChange on_change_;
  Entries entries_;
};

}  // namespace

std::unique_ptr<OverrideStorage> LocalOverrideStorage(const StateDir* directory) {
  return std::make_unique<LocalStorage>(directory);
}

}  // namespace penstock
