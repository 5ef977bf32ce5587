#include "service/store/redis/batch.h"

#include <hiredis/hiredis.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "service/algorithms/settle.h"

namespace penstock {
namespace {

// The layouts are those that settle/1_input.lua names.
static_assert(std::endian::native == std::endian::little);
constexpr size_t kBucketBytes = 39;
constexpr size_t kMarkBytes = 16;

template <typename... Fields>
void Pack(std::string& out, Fields... fields) {
  std::array<char, (sizeof(Fields) + ...)> bytes{};
  char* next = bytes.data();
  ((std::memcpy(next, &fields, sizeof(fields)), next += sizeof(fields)), ...);
  out.append(bytes.data(), bytes.size());
}

uint16_t Short(size_t number) { return static_cast<uint16_t>(number); }
double Number(int64_t number) { return static_cast<double>(number); }
double Number(Micros span) { return Number(span.count()); }

int64_t TakeNumber(std::string_view& bytes) {
  double number = 0;
  std::memcpy(&number, bytes.data(), sizeof(number));
  bytes.remove_prefix(sizeof(number));
  return std::abs(number) <= Number(kLeaseRange) ? static_cast<int64_t>(number) : 0;
}

Mark TakeMark(std::string_view& bytes) {
  const Micros at(TakeNumber(bytes));
  return {.at = at, .value = TakeNumber(bytes)};
}

// The position of `item` in `items`, counted from one, where it is added if absent.
template <typename Item>
size_t Intern(std::vector<Item>& items, const Item& item) {
  const size_t index = std::ranges::find(items, item) - items.begin();
  if (index == items.size()) items.push_back(item);
  return index + 1;
}

// Of a long log only some marks come. As their values are running totals, they make a coarser
// log that never admits more.
void AddListedMarks(std::span<redisReply* const> pieces, Bucket& bucket) {
  std::vector<Mark> marks;
  for (const redisReply* piece : pieces) {
    for (std::string_view bytes = TextOf(*piece); bytes.size() >= kMarkBytes;) {
      marks.push_back(TakeMark(bytes));
    }
  }
  std::ranges::sort(marks, {}, &Mark::value);
  marks.erase(std::ranges::unique(marks).begin(), marks.end());
  for (const Mark& mark : marks) bucket.marks.PushBack(mark);
}

Bucket Decode(const redisReply& found, Micros now) {
  const std::span<redisReply* const> pieces(found.element, found.elements);
  std::string_view bytes = TextOf(pieces.empty() ? found : *pieces[0]);
  if (bytes.size() < kBucketBytes || (bytes.size() - kBucketBytes) % kMarkBytes != 0) return {};
  Bucket bucket = {.algorithm = static_cast<Algorithm>(bytes[0])};
  bucket.group_size = bytes[2];
  std::memcpy(&bucket.busy_ms, &bytes[3], sizeof bucket.busy_ms);
  bytes.remove_prefix(7);
  bucket.written_at = Micros(TakeNumber(bytes));
  bucket.full_at = Micros(TakeNumber(bytes));
  bucket.amount = TakeNumber(bytes);
  bucket.rate = TakeNumber(bytes);
  if (bucket.algorithm > Algorithm::kConcurrency) return {};
  if (!pieces.empty()) AddListedMarks(pieces.subspan(1), bucket);
  while (!bytes.empty()) bucket.marks.PushBack(TakeMark(bytes));
  if (bucket.written_at > now) ShiftSteadyTimes(bucket, now - bucket.written_at);
  return bucket;
}

bool IsVoid(const Errand& errand, std::span<Bucket* const> buckets, Instant now) {
  if (errand.void_from != Micros::zero() && now.wall >= errand.void_from) return true;
  if (!errand.void_if_first_fits) return false;
  Outcome look;
  Settle(std::span(errand.transaction->charges).first(1), buckets.first(1), now, {&look, 1});
  return look.fits;
}

// Returns the one number, besides the cost, that the script needs of this charge.
int64_t ExtraOf(const Charge& charge) {
  if (IsSlot(charge.limit)) return charge.lease;
  if (charge.action != Action::kRefund) return charge.max_delay.count();
  const bool is_window = charge.limit.algorithm == Algorithm::kFixedWindow;
  return (is_window && charge.at != Micros::zero() ? WindowEnd(charge.limit, charge.at) : charge.at)
      .count();
}

void AddKey(std::string_view prefix, const Digest& id, std::string_view suffix,
            std::string& scratch, CommandArgs& arguments) {
  scratch.clear();
  absl::StrAppend(&scratch, prefix, absl::Hex(id.high, absl::kZeroPad16),
                  absl::Hex(id.low, absl::kZeroPad16), suffix);
  arguments.Add(scratch);
}

}  // namespace

void Batch::Add(Errand errand) {
  charge_count_ += errand.transaction->charges.size();
  errands_.push_back(std::move(errand));
}

void Batch::Clear() {
  errands_.clear();
  charge_count_ = 0;
  // Unlike clear(), this keeps the table.
  index_of_.erase(index_of_.begin(), index_of_.end());
  ids_.clear();
  charged_.clear();
  limits_.clear();
  logs_.clear();
  transactions_.clear();
}

void Batch::Encode(const Keyspace& keyspace, size_t lane, Instant now, bool is_test,
                   CommandArgs& arguments) {
  const std::string& key_prefix = keyspace.prefix(lane);
  encoded_at_ = now;
  for (const Errand& errand : errands_) {
    const std::vector<Charge>& charges = errand.transaction->charges;
    const bool has_groups =
        std::ranges::any_of(charges, [](const Charge& charge) { return charge.group_size > 1; });
    Pack(transactions_, Short(charges.size()), has_groups, Number(errand.void_from),
         errand.void_if_first_fits);
    for (const Charge& charge : errand.transaction->charges) {
      const auto [entry, is_new] = index_of_.try_emplace(charge.bucket, ids_.size());
      if (is_new) ids_.push_back(charge.bucket);
      EncodeCharge(charge, entry->second);
    }
  }
  arguments.Clear();
  arguments.Add(absl::StrCat(1 + ids_.size() + logs_.size()));
  // While a cluster moves a slot, it would refuse a script that also names an absent key.
  if (keyspace.lane_count() > 1) {
    AddKey(key_prefix, ids_.front(), "", scratch_, arguments);
  } else {
    arguments.Add(keyspace.first_key(lane));
  }
  for (const Digest& id : ids_) AddKey(key_prefix, id, "", scratch_, arguments);
  for (const size_t log : logs_) AddKey(key_prefix, ids_[log], ":log", scratch_, arguments);

  scratch_.clear();
  Pack(scratch_, Short(ids_.size()), Short(limits_.size()), Number(now.wall),
       Number(now.recent_step), Number(is_test ? now.steady : Micros::zero()));
  for (const auto& [limit, group_size] : limits_) {
    const bool is_window = limit.algorithm == Algorithm::kFixedWindow;
    Pack(scratch_, limit.algorithm, static_cast<uint8_t>(limit.slots), group_size,
         Number(limit.count), Number(limit.period), Number(Capacity(limit)),
         Number(MostUsedWithoutDebt(limit)),
         Number(is_window ? WindowEnd(limit, now.wall) : limit.burst_window),
         Number(is_window ? WindowEnd(limit, now.wall + kWindowTolerance) : Micros::zero()));
  }
  scratch_ += transactions_;
  arguments.Add(scratch_);
}

void Batch::EncodeCharge(const Charge& charge, size_t bucket) {
  charged_.push_back(bucket);
  if (charge.limit.algorithm == Algorithm::kSlidingLog) Intern(logs_, bucket);
  Pack(transactions_, Short(bucket + 1), Short(Intern(limits_, {charge.limit, charge.group_size})),
       charge.action, charge.vote, Number(charge.cost), Number(ExtraOf(charge)));
}

bool Batch::Replay(const redisReply& reply, MemoryStore& mirror, Instant local_now) {
  if (reply.elements != 2 || reply.element[1]->elements != ids_.size()) return false;
  Instant now = encoded_at_;
  now.steady = Micros(reply.element[0]->integer);
  buckets_.clear();
  for (const redisReply* found : std::span(reply.element[1]->element, ids_.size())) {
    buckets_.push_back(Decode(*found, now.steady));
  }
  pointers_.clear();
  for (const size_t index : charged_) pointers_.push_back(&buckets_[index]);

  std::span<Bucket* const> rest = pointers_;
  for (const Errand& errand : errands_) {
    Transaction& transaction = *errand.transaction;
    const size_t count = transaction.charges.size();
    transaction.status = absl::OkStatus();
    transaction.decided_at = now.wall;
    transaction.outcomes.resize(count);
    if (!IsVoid(errand, rest, now)) {
      transaction.admitted =
          Settle(transaction.charges, rest.first(count), now, transaction.outcomes);
    }
    rest = rest.subspan(count);
  }
  for (size_t i = 0; i < ids_.size(); ++i) {
    ShiftSteadyTimes(buckets_[i], local_now.steady - now.steady);
    mirror.Put(ids_[i], std::move(buckets_[i]));
  }
  return true;
}

}  // namespace penstock
