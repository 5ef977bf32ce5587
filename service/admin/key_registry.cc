#include "service/admin/key_registry.h"

#include <malloc.h>

#include <utility>

#include "absl/log/log.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "service/observe/logging/logging.h"

namespace penstock {
namespace {

// A write whose pages have not all come by then has failed.
constexpr Micros kLongestWrite = std::chrono::minutes(10);
constexpr size_t kManyPages = KeyPage::kPages / 4;

std::string CountName(std::string_view token) { return absl::StrCat("count ", token); }

}  // namespace

KeyRegistry::KeyRegistry(std::unique_ptr<KeyStorage> storage, const Clock& clock, Publish publish)
    : clock_(clock), publish_(std::move(publish)), storage_(std::move(storage)) {}

absl::Status KeyRegistry::Open() {
  return storage_->Open([this](const MapEntries& changed) { OnChange(changed); });
}

std::string KeyRegistry::NameOf(std::string_view token, const Place& place) {
  return absl::StrCat("page ", token, " ", place.page, " ", absl::CEscape(place.domain));
}

// A count's name sorts before its pages', so it is known when they come.
void KeyRegistry::OnChange(const MapEntries& changed) {
  std::set<Place> touched;
  std::map<std::string, std::shared_ptr<const KeyTable>> tables;
  {
    const absl::MutexLock lock(mutex_);
    for (const auto& [name, entry] : changed) {
      const std::vector<std::string> words = absl::StrSplit(name, absl::MaxSplits(' ', 3));
      Place place;
      if (words.size() == 2 && words[0] == "count") {
        OnCount(words[1], entry.value, touched);
      } else if (words.size() == 4 && words[0] == "page" &&
                 absl::SimpleAtoi(words[2], &place.page) && place.page < KeyPage::kPages &&
                 absl::CUnescape(words[3], &place.domain)) {
        OnPage(words[1], place, entry.value, touched);
      }
    }
    std::map<std::string, KeyTable::Pages> pages;
    for (const Place& place : touched) {
      const auto table = tables_.find(place.domain);
      std::shared_ptr<const KeyPage> page = PageAt(place);
      if (page != (table != tables_.end() ? table->second->page(place.page) : nullptr)) {
        pages[place.domain][place.page] = std::move(page);
      }
    }
    for (const auto& [domain, its_pages] : pages) {
      tables[domain] = TableOfLocked(domain)->With(its_pages);
      tables_[domain] = tables[domain];
    }
  }
  for (auto& [domain, table] : tables) publish_(domain, std::move(table));
  pages_touched_ += touched.size();
  if (pages_touched_ >= kManyPages) {
    pages_touched_ = 0;
    ReturnFreedMemory();
  }
}

void KeyRegistry::OnCount(const std::string& token, const std::optional<SharedText>& value,
                          std::set<Place>& touched) {
  if (size_t count = 0; value && absl::SimpleAtoi(value->view(), &count)) {
    batches_.try_emplace(token, Batch{.count = count, .first_seen = clock_.Now().steady});
  } else if (auto ended = batches_.extract(token); ended && !ended.mapped().is_complete) {
    touched.merge(ended.mapped().arrived);
  }
}

void KeyRegistry::OnPage(const std::string& token, const Place& place,
                         const std::optional<SharedText>& value, std::set<Place>& touched) {
  std::shared_ptr<const KeyPage> page = value ? KeyPage::Decode(*value) : nullptr;
  LOG_IF(ERROR, value && page == nullptr)
      << "A stored page of the key table cannot be read, and its keys are not in force"
      << Field("id", NameOf(token, place));
  auto& versions = versions_[place];
  const bool has_changed = versions.erase(token) > 0 || page != nullptr;
  if (page != nullptr) versions.emplace(token, std::move(page));
  if (versions.empty()) versions_.erase(place);
  if (!has_changed) return;

  if (IsInForce(token)) {
    touched.insert(place);
  } else if (value) {
    Batch& batch = batches_.at(token);
    batch.arrived.insert(place);
    batch.is_complete = batch.arrived.size() >= batch.count;
    if (batch.is_complete) touched.merge(batch.arrived);
  }
}

bool KeyRegistry::IsInForce(const std::string& token) const {
  const auto batch = batches_.find(token);
  return batch == batches_.end() || batch->second.is_complete;
}

std::shared_ptr<const KeyPage> KeyRegistry::PageAt(const Place& place) const {
  const auto versions = versions_.find(place);
  if (versions == versions_.end()) return nullptr;
  std::shared_ptr<const KeyPage> joined;
  for (const auto& [token, page] : versions->second) {
    if (IsInForce(token)) joined = joined ? KeyPage::Join(*joined, *page) : page;
  }
  return joined;
}

std::shared_ptr<const KeyTable> KeyRegistry::TableOfLocked(std::string_view domain) const {
  const auto table = tables_.find(domain);
  return table != tables_.end() ? table->second : std::make_shared<KeyTable>();
}

std::shared_ptr<const KeyTable> KeyRegistry::TableOf(std::string_view domain) const {
  const absl::MutexLock lock(mutex_);
  return TableOfLocked(domain);
}

MapWrites KeyRegistry::Leftovers() const {
  MapWrites erasures;
  for (const auto& [token, batch] : batches_) {
    if (!batch.is_complete) {
      if (clock_.Now().steady - batch.first_seen < kLongestWrite) continue;
      for (const Place& place : batch.arrived)
        erasures.emplace_back(NameOf(token, place), std::nullopt);
    }
    erasures.emplace_back(CountName(token), std::nullopt);
  }
  return erasures;
}

absl::StatusOr<KeyCounts> KeyRegistry::Edit(const std::string& domain, std::span<KeyEdit> edits,
                                            bool replace, Check check) {
  const absl::MutexLock write_lock(write_mutex_);
  MapWrites leftovers;
  {
    const absl::MutexLock lock(mutex_);
    leftovers = Leftovers();
  }
  // Even with nothing to erase, this brings in what other instances have just written.
  if (absl::Status status = storage_->Write(std::move(leftovers)); !status.ok()) return status;

  std::shared_ptr<const KeyTable> table;
  std::vector<std::pair<size_t, std::string>> read;
  {
    const absl::MutexLock lock(mutex_);
    table = TableOfLocked(domain);
    read = VersionsInForce(domain, replace ? std::span<KeyEdit>() : edits);
  }
  const absl::StatusOr<EditedPages> edited = EditKeys(*table, edits, replace, clock_.Now().wall);
  if (!edited.ok()) return edited.status();
  if (table->size() + edited->counts.added > kMaxKeys + edited->counts.deleted) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the key table holds at most ", kMaxKeys, " keys for a domain"));
  }
  if (absl::Status status = check(*table->With(edited->pages)); !status.ok()) return status;

  MapWrites erasures;
  for (auto& [page, name] : read) {
    if (edited->pages.contains(page)) erasures.emplace_back(std::move(name), std::nullopt);
  }
  const absl::Status stored = Store(domain, edited->pages, std::move(erasures));
  if (!stored.ok()) return stored;
  return edited->counts;
}

std::vector<std::pair<size_t, std::string>> KeyRegistry::VersionsInForce(
    const std::string& domain, std::span<const KeyEdit> edits) const {
  std::vector<bool> is_wanted(KeyPage::kPages, edits.empty());
  for (const KeyEdit& edit : edits) is_wanted[KeyPage::NumberOf(edit.row.key)] = true;
  std::vector<std::pair<size_t, std::string>> names;
  for (Place place = {.domain = domain}; place.page < KeyPage::kPages; ++place.page) {
    const auto versions = is_wanted[place.page] ? versions_.find(place) : versions_.end();
    if (versions == versions_.end()) continue;
    for (const auto& [token, page] : versions->second) {
      if (IsInForce(token)) names.emplace_back(place.page, NameOf(token, place));
    }
  }
  return names;
}

absl::Status KeyRegistry::Store(const std::string& domain, const KeyTable::Pages& pages,
                                MapWrites erasures) {
  if (pages.empty()) return absl::OkStatus();
  const std::string token =
      absl::StrCat(absl::Hex(absl::Uniform<uint64_t>(random_), absl::kZeroPad16));
  MapWrites writes;
  if (pages.size() > 1) writes.emplace_back(CountName(token), absl::StrCat(pages.size()));
  for (const auto& [number, page] : pages) {
    writes.emplace_back(NameOf(token, {.domain = domain, .page = number}), page->bytes());
  }
  if (pages.size() == 1) {
    writes.insert(writes.end(), erasures.begin(), erasures.end());
    return storage_->Write(std::move(writes));
  }
  if (absl::Status status = storage_->Write(std::move(writes)); !status.ok()) return status;
  // The change is in force. If these fail, later writes make them.
  erasures.emplace(erasures.begin(), CountName(token), std::nullopt);
  storage_->Write(std::move(erasures)).IgnoreError();
  return absl::OkStatus();
}

void ReturnFreedMemory() { malloc_trim(0); }

}  // namespace penstock
