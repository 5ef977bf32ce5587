// Keeps overrides in a file of the state directory, whose format docs/state.md describes.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "service/admin/override_lines.h"
#include "service/admin/override_storage.h"
#include "service/base/files.h"
#include "service/observe/logging/logging.h"
#include "service/state/text_file.h"
#include "service/upgrade/overrides_v1.h"

namespace penstock {
namespace {

constexpr std::string_view kFileName = kLocalOverridesFile;
constexpr int kVersion = 2;

class LocalStorage final : public OverrideStorage {
 public:
  explicit LocalStorage(const StateDir* directory) : directory_(directory) {}

  absl::Status Open(OnChange on_change) override {
    on_change_ = std::move(on_change);
    if (directory_ != nullptr) {
      if (absl::Status status = Load(); !status.ok()) return status;
    }
    on_change_({entries_.begin(), entries_.end()});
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
    on_change_(changes);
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
      const int damaged = ReadOverrideLines(*text, entries_);
      directory_->ReportDamage(kFileName, absl::StrCat("at least ", damaged, " overrides or bans; ",
                                                       entries_.size(), " are in force"));
    } else if (file->version == 1) {
      entries_ = ReadOverridesV1(file->body);
    } else if (file->version == kVersion) {
      ReadOverrideLines(file->body, entries_);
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
    for (const auto& [key, value] : entries) body += OverrideLine(key, value);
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
    for (const auto& [key, value] : changes) lines += OverrideLine(key, value.value_or(""));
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
