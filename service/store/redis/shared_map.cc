#include "service/store/redis/shared_map.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <set>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "service/store/redis/router.h"
#include "service/store/redis/scripts.h"

namespace penstock {
namespace {

constexpr Micros kPollInterval = std::chrono::milliseconds(250);
constexpr size_t kMaxQueuedWrites = 1024;
// These keep a script, which holds up the whole store, to about a millisecond.
constexpr size_t kMostEntriesAtOnce = 100;
constexpr size_t kMostBytesAtOnce = size_t{256} << 10;
// The stamp of this key's entry is the floor: erasures below it are forgotten.
constexpr const char* kFloorKey = "floor";

}  // namespace

// Has at most one call out. In order of urgency that is: the next page of the whole map, entries
// that the store lacks, the next write, or a poll. shared_map.lua describes the call.
class SharedMap::Replica {
 public:
  Replica(EventLoop& loop, RedisConfig config, std::string name, const Clock& clock,
          MapEntries copy, Callbacks callbacks, size_t max_entries)
      : name_(std::move(name)),
        max_entries_(max_entries),
        clock_(clock),
        callbacks_(std::move(callbacks)),
        router_(loop, std::move(config), embedded::kSharedMapLua),
        next_(loop, [this] { SendNext(); }),
        entries_(std::move(copy)) {
    for (const auto& [key, entry] : entries_) latest_ = std::max(latest_, entry.stamp);
    latest_when_alike_ = latest_;
    call_.on_end = [this](SendResult /*result*/, const redisReply* reply) {
      if (reply == nullptr) return OnFailure();
      const Parts parts = ElementsOf(*reply);
      if (!parts.empty() && parts.size() != 4) return OnFailure();
      OnReply(parts);
    };
    next_.StartAtEndOfTurn();
  }

  void Write(MapWrites writes, Done done) {
    if (writes_.size() < kMaxQueuedWrites) {
      writes_.push_back({.writes = std::move(writes), .done = std::move(done)});
    } else {
      turned_away_.push_back(std::move(done));
    }
    next_.StartAtEndOfTurn();
  }

  void Import(const MapEntries& writes) {
    for (const auto& [key, entry] : writes) {
      const auto held = entries_.find(key);
      if (entry.stamp <= (held != entries_.end() ? held->second.stamp : Floor() - 1)) continue;
      Put(key, entry);
      unconfirmed_.insert(key);
    }
    ShowChanges();
    next_.StartAtEndOfTurn();
  }

  bool is_catching_up() const { return is_behind_ || !cursor_.empty(); }
  const MapEntries& entries() const { return entries_; }

 private:
  using Parts = std::span<const redisReply* const>;

  struct PendingWrite {
    MapWrites writes;
    // How many of them the store has.
    size_t stored = 0;
    Done done;
  };

  bool IsAlike() const { return !version_.empty() && !is_catching_up() && unconfirmed_.empty(); }

  void SendNext() {
    for (Done& done : std::exchange(turned_away_, {})) {
      std::move(done)(absl::ResourceExhaustedError("too many writes await the shared store"));
    }
    if (std::exchange(call_out_, true)) return;
    if (!router_.IsUp(0)) return OnFailure();
    writing_ = IsAlike() && !writes_.empty();
    const Keyspace& keyspace = router_.keyspace();
    call_.arguments = {"2",
                       keyspace.first_key(0),
                       absl::StrCat(keyspace.prefix(0), "map:", name_),
                       version_,
                       cursor_,
                       absl::StrCat(absl::Hex(absl::Uniform<uint64_t>(random_), absl::kZeroPad16)),
                       writing_ ? absl::StrCat(max_entries_) : ""};
    AddEntries();
    router_.Run(call_);
  }

  // Adds to the call the next entries to write or to restore.
  void AddEntries() {
    entries_sent_ = 0;
    size_t bytes = 0;
    const auto add = [&](const std::string& key, const MapEntry& entry) {
      const std::string text = entry.Encode();
      call_.arguments.Add(CommandArgs{key, text});
      bytes += text.size();
      return ++entries_sent_ < kMostEntriesAtOnce && bytes < kMostBytesAtOnce;
    };
    if (writing_) {
      const int64_t stamp = std::max(clock_.Now().wall.count(), latest_ + 1);
      const PendingWrite& pending = writes_.front();
      for (const auto& [key, value] : std::span(pending.writes).subspan(pending.stored)) {
        if (!add(key, {.stamp = stamp, .value = value})) break;
      }
    } else if (!is_catching_up() && !version_.empty()) {
      for (const std::string& key : unconfirmed_) {
        if (!add(key, entries_.at(key))) break;
      }
    }
  }

  void OnFailure() {
    call_out_ = false;
    next_.Start(kPollInterval);
    const absl::Status status = absl::UnavailableError(
        absl::StrCat("the shared store is unavailable: ", router_.problem()));
    for (PendingWrite& write : std::exchange(writes_, {})) std::move(write.done)(status);
    callbacks_.on_sync(status);
  }

  void OnReply(Parts parts) {
    const std::string_view status = parts.empty() ? "ok" : TextOf(*parts[0]);
    if (!parts.empty()) version_ = TextOf(*parts[1]);
    is_behind_ = status == "more";
    if (status == "lost") {
      StartReadingAll();
    } else if (!parts.empty()) {
      Merge(ElementsOf(*parts[3]), is_behind_ ? std::nullopt : std::optional(TextOf(*parts[2])));
    }
    const bool has_caught_up = !is_catching_up();
    // The store deletes the erasures below the floor as it is read.
    if (IsAlike() && std::exchange(floor_raised_, false)) StartReadingAll();
    if (IsAlike()) {
      latest_when_alike_ = latest_;
      if (entries_.size() > most_held_) RaiseFloor();
    }
    if (has_caught_up) ShowChanges();
    if (writing_ && has_caught_up) OnWritten(status == "ok");
    call_out_ = false;
    next_.Start(IsAlike() && writes_.empty() ? kPollInterval : Micros::zero());
    if (IsAlike()) callbacks_.on_sync(absl::OkStatus());
  }

  void OnWritten(bool had_room) {
    PendingWrite& pending = writes_.front();
    pending.stored += entries_sent_;
    if (had_room && pending.stored < pending.writes.size()) return;
    Done done = std::move(pending.done);
    writes_.pop_front();
    std::move(done)(had_room ? absl::OkStatus()
                             : absl::ResourceExhaustedError(absl::StrCat(
                                   "the shared store holds at most ", max_entries_, " entries")));
  }

  void StartReadingAll() {
    cursor_ = "0";
    for (const auto& [key, entry] : entries_) unconfirmed_.insert(unconfirmed_.end(), key);
  }

  // Without a `next_cursor`, the reading of the whole map stays where it was.
  void Merge(Parts pairs, std::optional<std::string_view> next_cursor) {
    const int64_t old_floor = Floor();
    for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
      const std::string key(TextOf(*pairs[i]));
      const std::optional<MapEntry> stored = MapEntry::Decode(TextOf(*pairs[i + 1]));
      const auto held = entries_.find(key);
      if (stored && held != entries_.end() && stored->stamp < held->second.stamp) {
        unconfirmed_.insert(key);
        continue;
      }
      // Of two entries with one stamp the store's wins, so that all copies agree.
      unconfirmed_.erase(key);
      if (stored && (held == entries_.end() || held->second != *stored)) Put(key, *stored);
    }
    const bool has_read_all = next_cursor == "0";
    if (next_cursor) cursor_ = has_read_all ? "" : *next_cursor;
    if (has_read_all) GiveUpIfTooOld();
    if (has_read_all || Floor() != old_floor) ForgetBelowFloor();
  }

  int64_t Floor() const {
    const auto floor = entries_.find(kFloorKey);
    return floor == entries_.end() ? 0 : floor->second.stamp;
  }

  // What the store lacks may have been erased, if this copy missed erasures that are forgotten.
  void GiveUpIfTooOld() {
    if (latest_when_alike_ >= Floor()) return;
    for (const std::string& key : unconfirmed_) {
      if (entries_.at(key).stamp < Floor()) Put(key, {.stamp = 0});
    }
  }

  void ForgetBelowFloor() {
    std::erase_if(entries_, [this, floor = Floor()](const auto& held) {
      if (held.second.value || held.second.stamp >= floor) return false;
      unconfirmed_.erase(held.first);
      return true;
    });
  }

  void RaiseFloor() {
    std::vector<int64_t> erasures;
    for (const auto& [key, entry] : entries_) {
      if (!entry.value) erasures.push_back(entry.stamp);
    }
    if (erasures.size() > kMaxEntries) {
      std::ranges::nth_element(erasures, erasures.begin() + kMaxEntries, std::greater());
      Put(kFloorKey, {.stamp = std::max(erasures[kMaxEntries], Floor())});
      ForgetBelowFloor();
      unconfirmed_.insert(kFloorKey);
    }
    most_held_ = std::max(most_held_, entries_.size() + kMaxEntries);
    floor_raised_ = true;
  }

  void Put(const std::string& key, const MapEntry& entry) {
    latest_ = std::max(latest_, entry.stamp);
    changed_[key] = entries_[key] = entry;
  }

  void ShowChanges() {
    if (!changed_.empty()) callbacks_.on_change(std::exchange(changed_, {}));
  }

  const std::string name_;
  const size_t max_entries_;
  const Clock& clock_;
  Callbacks callbacks_;
  ScriptCall call_;
  Router router_;
  Timer next_;
  absl::BitGen random_;

  MapEntries entries_;
  // The highest stamp seen, now and when the copy and the store were last alike.
  int64_t latest_ = 0;
  int64_t latest_when_alike_ = 0;
  // The floor is raised when the copy outgrows this.
  size_t most_held_ = 3 * kMaxEntries;
  bool floor_raised_ = false;
  // The changes that on_change has yet to get.
  MapEntries changed_;

  // The store's version as of the last reply.
  std::string version_;
  // Empty unless the whole map is being read.
  std::string cursor_;
  // Whether the store has changes after that version, which did not fit in its reply.
  bool is_behind_ = false;
  // The keys whose entries the store is not known to have.
  std::set<std::string> unconfirmed_;

  std::deque<PendingWrite> writes_;
  std::deque<Done> turned_away_;
  bool call_out_ = false;
  // Whether the call that is out is for the first of `writes_`, and how many entries it carries.
  bool writing_ = false;
  size_t entries_sent_ = 0;
};

SharedMap::SharedMap(EventLoop& loop, RedisConfig config, const std::string& name,
                     const Clock& clock, MapEntries copy, Callbacks callbacks, size_t max_entries)
    : replica_(std::make_unique<Replica>(loop, std::move(config), name, clock, std::move(copy),
                                         std::move(callbacks), max_entries)) {}

SharedMap::~SharedMap() = default;

void SharedMap::Write(std::string key, std::optional<std::string> value, Done done) {
  Write({{std::move(key), std::move(value)}}, std::move(done));
}

void SharedMap::Write(MapWrites writes, Done done) {
  replica_->Write(std::move(writes), std::move(done));
}

bool SharedMap::is_catching_up() const { return replica_->is_catching_up(); }

void SharedMap::Import(const MapEntries& writes) { replica_->Import(writes); }

const MapEntries& SharedMap::entries() const { return replica_->entries(); }

}  // namespace penstock
