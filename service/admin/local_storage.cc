// The file has a line with its version, a line "key<tab>value" for each entry, and
// a line with the CRC-32C of all that precedes it.

#include <cstdint>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "service/admin/override_storage.h"
#include "service/base/files.h"
#include "service/telemetry/logging.h"

namespace penstock {
namespace {

constexpr std::string_view kFileName = "overrides";
constexpr std::string_view kMagic = "penstock overrides ";
constexpr int kVersion = 1;

std::string ChecksumLine(std::string_view text) {
  const auto checksum = static_cast<uint32_t>(absl::ComputeCrc32c(text));
  return absl::StrCat("crc32c ", absl::Hex(checksum, absl::kZeroPad8), "\n");
}

std::string Serialise(const OverrideStorage::Entries& entries) {
  std::string text = absl::StrCat(kMagic, kVersion, "\n");
  for (const auto& [key, value] : entries) absl::StrAppend(&text, key, "\t", value, "\n");
  return text + ChecksumLine(text);
}

// DATA_LOSS if it is damaged.
absl::StatusOr<OverrideStorage::Entries> Parse(std::string_view text, std::string_view path) {
  std::string_view body =
      text.substr(0, text.size() - std::min(text.size(), ChecksumLine("").size()));
  if (text.substr(body.size()) != ChecksumLine(body)) return absl::DataLossError("bad checksum");
  const std::string_view head = body.substr(0, body.find('\n'));
  if (head != absl::StrCat(kMagic, kVersion)) {
    return absl::FailedPreconditionError(
        absl::StrCat(path, " is from another version of penstock; run that, or move the file"));
  }
  OverrideStorage::Entries entries;
  for (const std::string_view line :
       absl::StrSplit(body.substr(head.size()), '\n', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> entry =
        absl::StrSplit(line, absl::MaxSplits('\t', 1));
    entries.insert(entry);
  }
  return entries;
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
      const absl::Status saved = directory_->Write(
          kFileName, [&next](StateDir::Append append) { return append(Serialise(next)); });
      if (!saved.ok()) return absl::UnavailableError(saved.message());
    }
    entries_ = std::move(next);
    on_change_(entries_);
    return absl::OkStatus();
  }

 private:
  absl::Status Load() {
    const std::string path = directory_->PathOf(kFileName);
    const absl::StatusOr<std::string> text = ReadFile(path, /*max_bytes=*/SIZE_MAX);
    if (!text.ok()) return absl::IsNotFound(text.status()) ? absl::OkStatus() : text.status();
    absl::StatusOr<Entries> entries = Parse(*text, path);
    if (entries.ok()) entries_ = *std::move(entries);
    if (!absl::IsDataLoss(entries.status())) return entries.status();

    const absl::StatusOr<std::string> aside = directory_->SetAside(kFileName);
    if (aside.ok()) {
      LOG(ERROR) << "The overrides file is damaged, and none of its overrides or bans is in force"
                 << Field("set_aside_as", *aside);
    }
    return aside.status();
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
