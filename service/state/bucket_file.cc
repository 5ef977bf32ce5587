#include "service/state/bucket_file.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <istream>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/io/coded_stream.h"
#include "service/state/blocks.h"

namespace penstock {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

constexpr std::string_view kMagic = "penstock buckets\n";
// A block ends with the bucket that takes it past this size: about 30 of them.
constexpr size_t kBlockBytes = 1024;
constexpr size_t kMaxVarintBytes = 10;
// No sum of a few such times overflows.
constexpr Micros kLargestTime{int64_t{1} << 60};
// In the year 2112. A table entry holds 52 bits.
constexpr Micros kLatestWindowEnd{(int64_t{1} << 52) - 1};
constexpr int64_t kMaxTotal = 4 * kMaxUsed;
constexpr int kNamedBit = 32;

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename... Numbers>
void AppendNumbers(std::string& bytes, Numbers... numbers) {
  std::array<uint8_t, sizeof...(numbers) * kMaxVarintBytes> buffer{};
  uint8_t* end = buffer.data();
  ((end = CodedOutputStream::WriteVarint64ToArray(static_cast<uint64_t>(numbers), end)), ...);
  bytes.append(reinterpret_cast<const char*>(buffer.data()), end - buffer.data());
}

Micros InRange(Micros time) { return std::clamp(time, -kLargestTime, kLargestTime); }

// Returns the number that stands for `time`: twice its distance from `origin`, plus one if it is
// the earlier of the two.
uint64_t Since(Micros origin, Micros time) {
  const int64_t span = (InRange(time) - InRange(origin)).count();
  return span < 0 ? (-span * 2) + 1 : span * 2;
}

// Reads numbers, and remembers whether any was missing or out of its range.
class Fields {
 public:
  explicit Fields(std::string_view bytes)
      : bytes_(bytes),
        input_(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size())) {}

  int64_t Number(int64_t least, int64_t most) {
    const auto number = static_cast<int64_t>(Varint());
    ok_ = ok_ && number >= least && number <= most;
    return ok_ ? number : least;
  }
  Micros Time(Micros origin = {}) {
    const int64_t number = Number(0, INT64_MAX);
    const Micros span(number / 2);
    return InRange(number % 2 == 0 ? origin + span : origin - span);
  }
  // Reads a length and so many bytes.
  std::string_view Bytes() {
    const int64_t length = Number(0, std::ssize(bytes_));
    const std::string_view start = rest();
    ok_ = ok_ && input_.Skip(static_cast<int>(length));
    return start.substr(0, length);
  }

  bool ok() const { return ok_; }
  std::string_view rest() const { return bytes_.substr(input_.CurrentPosition()); }

 private:
  uint64_t Varint() {
    uint64_t number = 0;
    ok_ = ok_ && input_.ReadVarint64(&number);
    return number;
  }

  std::string_view bytes_;
  CodedInputStream input_;
  bool ok_ = true;
};

// Every version starts with the magic line, and with a length and a CRC-32C of bytes whose first
// number is the version. So each release can tell a later version from damage.
std::string Preamble(std::string_view content) {
  const std::array<uint32_t, 2> head = {static_cast<uint32_t>(content.size()),
                                        static_cast<uint32_t>(absl::ComputeCrc32c(content))};
  return absl::StrCat(kMagic, BytesOf(head), content);
}

std::string CurrentPreamble() { return Preamble(std::string(1, kBucketFileVersion)); }

// Returns the preamble's content, or nothing if it is damaged. Leaves `input` at its start.
std::optional<std::string> PeekPreamble(std::istream& input) {
  constexpr size_t kContentAt = kMagic.size() + 8;
  std::string start(kContentAt + UINT8_MAX, '\0');
  input.read(start.data(), std::ssize(start));
  const size_t read = input.gcount();
  input.clear();
  input.seekg(0);
  std::string content = start.substr(kContentAt, static_cast<uint8_t>(start[kMagic.size()]));
  if (!start.substr(0, read).starts_with(Preamble(content))) return std::nullopt;
  return content;
}

BucketFileHead ReadHead(Fields& fields) {
  return {
      .saved_at = {.steady = fields.Time(), .wall = fields.Time(), .recent_step = fields.Time()},
      .buckets = fields.Number(0, INT64_MAX)};
}

Micros OriginOf(Algorithm algorithm, Instant saved_at) {
  return algorithm == Algorithm::kFixedWindow ? saved_at.wall : saved_at.steady;
}

// Accepts only what the arithmetic could have left, as far as it relies on that.
bool ReadBucket(std::string_view record, Instant saved_at, Bucket& bucket, Priority& priority) {
  Fields fields(record);
  bucket.algorithm = static_cast<Algorithm>(fields.Number(0, static_cast<int>(Algorithm::kTerm)));
  const int64_t packed = fields.Number(0, kNamedBit | Priority::kRefusing);
  priority = {.worth = static_cast<uint8_t>(packed & ~kNamedBit), .named = packed >= kNamedBit};
  bucket.group_size = fields.Number(1, UINT8_MAX);
  const Micros origin = OriginOf(bucket.algorithm, saved_at);
  bucket.full_at = fields.Time(origin);
  bucket.written_at = fields.Time(saved_at.steady);
  bucket.rate = fields.Number(0, kMaxCount);
  bucket.busy_ms = static_cast<int32_t>(fields.Number(0, kLongestBusyMs));
  if (bucket.algorithm == Algorithm::kFixedWindow) {
    bucket.kept_days = static_cast<uint16_t>(std::exchange(bucket.busy_ms, 0));
  }

  const bool ledger = HasLedger(bucket.algorithm);
  const bool drains = Drains(bucket.algorithm);
  const int64_t most_counted = ledger ? kMaxTotal : kMaxUsed;
  bucket.amount = fields.Number(0, drains ? bucket.rate - 1 : most_counted);
  for (Mark last = {.at = origin, .value = bucket.amount}; fields.ok() && !fields.rest().empty();) {
    const Micros at = fields.Time(last.at);
    if (!bucket.marks.empty() && (drains || at < last.at)) return false;
    last = {at, ledger ? fields.Number(last.value + 1, kMaxTotal) : fields.Number(0, 1LL << 53)};
    bucket.marks.PushBack(last);
  }
  return fields.ok() && !(ledger && bucket.marks.empty());
}

bool ReadRecord(std::string_view record, Instant saved_at, BucketVisitor visit) {
  Digest id;
  if (record.size() < sizeof id) return false;
  std::memcpy(&id, record.data(), sizeof id);
  record.remove_prefix(sizeof id);
  Bucket bucket;
  Priority priority;
  if (!record.empty() && !ReadBucket(record, saved_at, bucket, priority)) return false;
  visit(id, std::move(bucket), priority);
  return true;
}

}  // namespace

BucketFileWriter::BucketFileWriter(const BucketFileHead& head, Instant now)
    : now_(now), ready_(CurrentPreamble()) {
  AppendNumbers(block_, Since({}, head.saved_at.steady), Since({}, head.saved_at.wall),
                Since({}, head.saved_at.recent_step), head.buckets);
  head_bytes_ = block_.size();
}

void BucketFileWriter::Add(const Digest& id, const Bucket& bucket, Priority priority) {
  record_ = BytesOf(id);
  if (bucket.full_at != Micros::zero()) {
    Micros origin = OriginOf(bucket.algorithm, now_);
    AppendNumbers(record_, bucket.algorithm, priority.worth | (priority.named ? kNamedBit : 0),
                  bucket.group_size, Since(origin, bucket.full_at),
                  Since(now_.steady, bucket.written_at), bucket.rate,
                  bucket.algorithm == Algorithm::kFixedWindow ? bucket.kept_days : bucket.busy_ms,
                  bucket.amount);
    for (const Mark& mark : bucket.marks.view()) {
      AppendNumbers(record_, Since(std::exchange(origin, mark.at), mark.at), mark.value);
    }
  }
  AppendNumbers(block_, record_.size());
  block_ += record_;
  if (block_.size() >= kBlockBytes) CloseBlock();
}

void BucketFileWriter::CloseBlock() {
  AppendBlock(ready_, block_);
  block_.resize(head_bytes_);
}

std::string BucketFileWriter::Take() { return std::exchange(ready_, {}); }

std::string BucketFileWriter::Finish() {
  if (block_.size() > head_bytes_) CloseBlock();
  // A block with no bucket shows that the file was not cut short.
  CloseBlock();
  return Take();
}

absl::StatusOr<BucketFileHead> ReadBucketFileHead(std::istream& input) {
  if (const std::optional<std::string> preamble = PeekPreamble(input)) {
    Fields fields(*preamble);
    const int64_t version = fields.Number(0, INT64_MAX);
    if (version > kBucketFileVersion) {
      return absl::FailedPreconditionError(absl::StrCat("it has format version ", version,
                                                        ", and this release reads up to ",
                                                        kBucketFileVersion));
    }
    if (version == 1) {
      const auto time = [&fields] { return Micros(fields.Number(0, kLargestTime.count())); };
      return BucketFileHead{.version = 1, .saved_at = {.steady = time(), .wall = time()}};
    }
  }
  BlockReader blocks(input);
  const std::optional<std::string_view> block = blocks.Next();
  if (!block) return absl::DataLossError("no block of it is sound");
  Fields fields(*block);
  return ReadHead(fields);
}

BucketFileDamage ReadBucketFile(std::istream& input, BucketVisitor visit) {
  const std::string preamble = CurrentPreamble();
  const bool starts_well = PeekPreamble(input).has_value();
  if (starts_well) input.ignore(std::ssize(preamble));

  BucketFileDamage damage;
  BlockReader blocks(input);
  bool ended = false;
  while (const std::optional<std::string_view> block = blocks.Next()) {
    Fields fields(*block);
    const Instant saved_at = ReadHead(fields).saved_at;
    ended = fields.rest().empty();
    while (fields.ok() && !fields.rest().empty()) {
      const std::string_view record = fields.Bytes();
      if (!fields.ok() || !ReadRecord(record, saved_at, visit)) ++damage.dropped_records;
    }
  }
  damage.has_bad_blocks = !starts_well || !ended || blocks.has_skipped();
  return damage;
}

Micros FileClockLead(Instant last_saved_at, Instant now) {
  const Micros down = std::max(InRange(now.wall) - last_saved_at.wall, Micros::zero());
  return InRange(last_saved_at.steady + down) - now.steady;
}

void CarryOver(Bucket& bucket, Micros lead, Instant now) {
  if (bucket.full_at == Micros::zero()) return;
  ShiftSteadyTimes(bucket, -lead);
  if (MayForget(bucket, now)) {
    bucket.full_at = bucket.written_at = Micros::zero();
    bucket.marks.Clear();
    return;
  }
  const bool is_window = bucket.algorithm == Algorithm::kFixedWindow;
  const Micros horizon = is_window ? kLatestWindowEnd : now.steady + kMaxRefill;
  bucket.full_at = std::min(bucket.full_at, horizon);
  // A file takes time to write, so a call in it may be later than the file's own time.
  bucket.written_at = std::clamp(bucket.written_at, Micros::zero(), now.steady);
  const Micros latest = HasLedger(bucket.algorithm) ? now.steady : horizon;
  for (size_t i = 0; i < bucket.marks.view().size(); ++i) {
    bucket.marks[i].at = std::clamp(bucket.marks[i].at, Micros::zero(), latest);
  }
}

}  // namespace penstock
