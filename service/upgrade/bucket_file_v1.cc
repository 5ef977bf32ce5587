// Version 1 is the line "penstock buckets", then blocks. A block is its length and the CRC-32C of
// all blocks' content so far (32 bits each, little-endian), then its content, in varints.
//
//   First block   The version, and the steady and wall clocks.
//   Middle ones   Buckets: 16 bytes of id; when it is full again (0 for an emptied one, with
//   nothing
//                 more); algorithm; limit; period in milliseconds; amount; the number of marks;
//                 each mark's time and value.
//   Last block    Empty.

#include "service/upgrade/bucket_file_v1.h"

#include <algorithm>
#include <array>
#include <istream>
#include <optional>
#include <string>
#include <utility>

#include "absl/crc/crc32c.h"
#include "google/protobuf/io/coded_stream.h"
#include "service/algorithms/bucket_name.h"

namespace penstock {
namespace {

using google::protobuf::io::CodedInputStream;
using Visit = absl::FunctionRef<void(const Digest&, Bucket&&, Priority)>;

constexpr uint32_t kLargestBlockBytes = 256 << 20;
constexpr int64_t kLatestTime = (int64_t{1} << 52) - (2 * kMaxRefill.count());

class FileReader {
 public:
  FileReader(std::istream& input, ShapesV1& shapes, Visit visit)
      : input_(input), shapes_(shapes), visit_(visit) {}

  std::optional<Instant> Read() {
    input_.ignore(kLargestBlockBytes, '\n');
    if (!NextBlock() || Number(1, 1) != 1) return std::nullopt;
    saved_at_ = {.steady = Time(), .wall = Time()};
    while (sound_ && NextBlock()) {
      if (block_.empty()) return saved_at_;
      while (sound_ && fields_->BytesUntilLimit() > 0) ReadRecord();
    }
    return std::nullopt;
  }

 private:
  bool NextBlock() {
    std::array<uint32_t, 2> head{};
    input_.read(reinterpret_cast<char*>(head.data()), sizeof head);
    if (!input_ || head[0] > kLargestBlockBytes) return false;
    block_.resize(head[0]);
    input_.read(block_.data(), head[0]);
    checksum_ = absl::ExtendCrc32c(checksum_, block_);
    fields_.emplace(reinterpret_cast<const uint8_t*>(block_.data()), static_cast<int>(head[0]));
    return input_ && checksum_ == absl::crc32c_t{head[1]};
  }

  // A number out of its range spoils only its record.
  int64_t Number(int64_t least, int64_t most) {
    uint64_t number = 0;
    sound_ = sound_ && fields_->ReadVarint64(&number);
    in_range_ &= std::cmp_greater_equal(number, least) && std::cmp_less_equal(number, most);
    return in_range_ ? static_cast<int64_t>(number) : least;
  }
  Micros Time(Micros earliest = {}) { return Micros(Number(earliest.count(), kLatestTime)); }

  void ReadRecord() {
    Digest id;
    sound_ = fields_->ReadRaw(&id, sizeof id);
    uint64_t full_at = 0;
    sound_ = sound_ && fields_->ReadVarint64(&full_at);
    if (full_at == 0) return Erase(id);

    in_range_ = std::cmp_less_equal(full_at, kLatestTime);
    Bucket bucket = {.algorithm = static_cast<Algorithm>(Number(0, 5)),
                     .busy_ms = kLongestBusyMs,
                     .full_at = Micros(full_at),
                     .written_at = saved_at_.steady};
    const bool drains = Drains(bucket.algorithm);
    const bool is_ledger = HasLedger(bucket.algorithm);
    const int64_t count = Number(0, kMaxCount);
    const Micros period = std::chrono::milliseconds(Number(1, kMaxPeriod.count() / 1000));
    bucket.rate = drains ? count : 0;
    bucket.amount = Number(0, drains ? count - 1 : (is_ledger ? 4 : 1) * kMaxUsed);
    uint64_t marks = 0;
    sound_ = sound_ && fields_->ReadVarint64(&marks);
    in_range_ &= is_ledger ? marks > 0 : (!drains || marks <= 1);
    for (Mark last = {.value = bucket.amount}; sound_ && marks > 0; --marks) {
      last.at = Time(last.at);
      last.value = is_ledger ? Number(last.value + 1, 4 * kMaxUsed) : Number(0, int64_t{1} << 53);
      bucket.marks.PushBack(last);
    }
    if (!sound_ || !in_range_) return;
    shapes_.emplace(bucket.algorithm, period);
    const Priority priority = {.worth = WorthOfUse(bucket, count, period)};
    const Digest name = WaitingName(id, bucket.algorithm, period);
    visit_(name, std::move(bucket), priority);
  }

  uint8_t WorthOfUse(const Bucket& bucket, int64_t count, Micros period) const {
    if (Drains(bucket.algorithm)) {
      const Micros left = std::max(bucket.full_at - saved_at_.steady, Micros::zero());
      return WorthOf((period - left).count(), period.count());
    }
    const auto marks = bucket.marks.view();
    if (HasLedger(bucket.algorithm))
      return WorthOf(count - (marks.back().value - bucket.amount), count);
    return WorthOf(count - bucket.amount - std::ssize(marks), count);
  }

  // The record of an emptied bucket gives neither its algorithm nor its period.
  void Erase(const Digest& id) {
    for (const auto& [algorithm, period] : shapes_) {
      if (sound_) visit_(WaitingName(id, algorithm, period), {}, {});
    }
  }

  std::istream& input_;
  ShapesV1& shapes_;
  Visit visit_;
  Instant saved_at_;
  std::string block_;
  absl::crc32c_t checksum_{};
  std::optional<CodedInputStream> fields_;
  bool sound_ = true;
  bool in_range_ = true;
};

}  // namespace

absl::StatusOr<Instant> ReadBucketFileV1(std::istream& input, ShapesV1& shapes, Visit visit) {
  const std::optional<Instant> saved_at = FileReader(input, shapes, visit).Read();
  if (!saved_at) return absl::DataLossError("it is cut short or damaged");
  return *saved_at;
}

Digest WaitingName(const Digest& v1_id, Algorithm algorithm, Micros period) {
  const Limit shape = {.algorithm = algorithm, .period = period};
  constexpr uint64_t kLargestPrimeByte = 251;
  const uint64_t tag = kFirstUpgradeTag + (BucketName(0, {}, shape).low % kLargestPrimeByte);
  return BucketName(tag, v1_id, shape);
}

}  // namespace penstock
