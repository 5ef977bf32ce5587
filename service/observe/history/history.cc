#include "service/observe/history/history.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <queue>
#include <span>
#include <utility>

namespace penstock {
namespace {

using std::chrono::minutes;

// Merging needs room for this many minutes' worth of entries, beside those that are kept.
constexpr size_t kScratchMinutes = 6;
// How much of a worker's table is read under one hold of its lock.
constexpr size_t kSetsPerLock = 32;

minutes MinuteOf(const Clock& clock) { return std::chrono::floor<minutes>(clock.Now().wall); }

// Leaves the `count` entries worth most, in any order, and returns how many went.
int64_t KeepBest(std::vector<UsageEntry>& entries, size_t count) {
  if (entries.size() <= count) return 0;
  const auto excess = static_cast<int64_t>(entries.size() - count);
  std::ranges::nth_element(entries, entries.end() - excess, std::greater(), &UsageEntry::Worth);
  entries.resize(count);
  return excess;
}

void SortByCaller(std::vector<UsageEntry>& entries) {
  std::ranges::sort(entries, {}, &UsageEntry::caller);
}

const UsageEntry* Find(std::span<const UsageEntry> sorted, const CallerId& caller) {
  const auto found = std::ranges::lower_bound(sorted, caller, {}, &UsageEntry::caller);
  return found != sorted.end() && found->caller == caller ? &*found : nullptr;
}

}  // namespace

std::optional<CallerLimit> LimitOf(const UsageEntry& entry) {
  if (entry.limit_seconds == 0) return std::nullopt;
  return CallerLimit{.count = std::llround(entry.limit_count),
                     .period = std::chrono::round<std::chrono::milliseconds>(
                         std::chrono::duration<double>(entry.limit_seconds))};
}

History::History(const Clock& clock, size_t max_bytes, int workers)
    : clock_(clock),
      table_bytes_(max_bytes / 4 / workers),
      callers_per_minute_((max_bytes - (max_bytes / 4)) / (kHistoryMinutes + kScratchMinutes) /
                          sizeof(UsageEntry)),
      current_(MinuteOf(clock)) {}

History::Recorder& History::NewRecorder() {
  const absl::MutexLock lock(mutex_);
  return recorders_.emplace_back(table_bytes_);
}

void History::Tick() {
  const absl::MutexLock lock(mutex_);
  Advance();
}

History::Minute& History::MinuteAt(minutes start) {
  Minute& minute = past_[static_cast<uint64_t>(start.count()) % past_.size()];
  if (minute.start != start) minute = {.start = start};
  return minute;
}

void History::Advance() {
  const minutes now = MinuteOf(clock_);
  if (now == current_) return;

  // Every worker starts the new minute before any of the slow work.
  std::vector<std::unique_ptr<UsageTable>> ended;
  for (Recorder& recorder : recorders_) {
    ended.push_back(std::make_unique<UsageTable>(table_bytes_));
    const absl::MutexLock lock(recorder.mutex_);
    recorder.table_.swap(ended.back());
  }
  // The minute has entries already if the clock was stepped back.
  Minute& minute = MinuteAt(std::exchange(current_, now));
  forgotten_ -= minute.forgotten;
  absl::Mutex unshared;
  for (std::unique_ptr<UsageTable>& table : ended)
    Merge(*std::exchange(table, {}), unshared, minute);
  minute.entries.shrink_to_fit();
  forgotten_ += minute.forgotten;
}

History::Minute History::ReadCurrent() {
  Minute minute = MinuteAt(current_);
  for (Recorder& recorder : recorders_) {
    absl::ReleasableMutexLock lock(recorder.mutex_);
    UsageTable& table = *recorder.table_;
    lock.Release();
    Merge(table, recorder.mutex_, minute);
  }
  return minute;
}

void History::Merge(UsageTable& table, absl::Mutex& table_mutex, Minute& minute) const {
  {
    const absl::MutexLock lock(table_mutex);
    if (table.empty()) return;
    table.Flush();
    minute.forgotten += table.displaced();
  }
  std::vector<UsageEntry> added;
  added.reserve((2 * callers_per_minute_) + (kSetsPerLock * UsageTable::kWays));
  std::array<UsageTable::Set, kSetsPerLock> copy;
  for (auto rest = table.sets(); !rest.empty();) {
    const size_t count = std::min(rest.size(), kSetsPerLock);
    {
      const absl::MutexLock lock(table_mutex);
      std::ranges::copy(rest.first(count), copy.begin());
    }
    rest = rest.subspan(count);
    for (const UsageTable::Set& set : std::span(copy).first(count)) {
      std::ranges::remove_copy_if(set, std::back_inserter(added), &UsageEntry::empty);
    }
    if (added.size() >= 2 * callers_per_minute_) {
      minute.forgotten += KeepBest(added, callers_per_minute_);
    }
  }

  std::vector<UsageEntry>& kept = minute.entries;
  std::erase_if(added, [&kept](const UsageEntry& entry) {
    const UsageEntry* known = Find(kept, entry.caller);
    if (known != nullptr) kept[known - kept.data()].Absorb(entry);
    return known != nullptr;
  });
  minute.forgotten += KeepBest(added, callers_per_minute_);
  kept.insert(kept.end(), added.begin(), added.end());
  minute.forgotten += KeepBest(kept, callers_per_minute_);
  SortByCaller(kept);
}

std::vector<MinuteUsage> History::Minutes(const CallerId& caller) {
  const absl::MutexLock lock(mutex_);
  Advance();
  const Minute current = ReadCurrent();
  std::vector<MinuteUsage> usage;
  for (int age = kHistoryMinutes - 1; age >= 0; --age) {
    const Minute& minute = age == 0 ? current : MinuteAt(current_ - minutes(age));
    usage.push_back({.start = minute.start, .exact = minute.forgotten == 0});
    if (const UsageEntry* entry = Find(minute.entries, caller)) {
      usage.back().allowed = entry->allowed;
      usage.back().refused = entry->refused;
      usage.back().limit = LimitOf(*entry);
    }
  }
  return usage;
}

void History::ForEachCaller(int minutes_back, absl::FunctionRef<void(const Total&)> visit) {
  const absl::MutexLock lock(mutex_);
  Advance();
  const Minute current = ReadCurrent();

  // The minutes are walked side by side, so that no table of the hour's callers is needed.
  struct Cursor {
    std::span<const UsageEntry> rest;
    int age;
  };
  const auto comes_later = [](const Cursor& left, const Cursor& right) {
    const auto order = left.rest.front().caller <=> right.rest.front().caller;
    return order != 0 ? order > 0 : left.age > right.age;
  };
  std::priority_queue<Cursor, std::vector<Cursor>, decltype(comes_later)> cursors;
  for (int age = 0; age < std::min(minutes_back, kHistoryMinutes); ++age) {
    const Minute& minute = age == 0 ? current : MinuteAt(current_ - minutes(age));
    if (!minute.entries.empty()) cursors.push({.rest = minute.entries, .age = age});
  }
  while (!cursors.empty()) {
    Total total = {.latest = cursors.top().rest.front()};
    while (!cursors.empty() && cursors.top().rest.front().caller == total.latest.caller) {
      const Cursor cursor = cursors.top();
      cursors.pop();
      total.allowed += cursor.rest.front().allowed;
      total.refused += cursor.rest.front().refused;
      if (cursor.rest.size() > 1) cursors.push({.rest = cursor.rest.subspan(1), .age = cursor.age});
    }
    visit(total);
  }
}

History::Stats History::stats() {
  const absl::MutexLock lock(mutex_);
  size_t bytes = 0;
  for (const Minute& minute : past_) bytes += minute.entries.capacity() * sizeof(UsageEntry);
  for (Recorder& recorder : recorders_) {
    const absl::MutexLock table_lock(recorder.mutex_);
    if (!recorder.table_->empty()) bytes += recorder.table_->sets().size_bytes();
  }
  return {.bytes = static_cast<int64_t>(bytes), .forgotten = forgotten_};
}

}  // namespace penstock
