#include "service/state/bucket_file.h"

#include <algorithm>
#include <array>
#include <istream>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "google/protobuf/io/coded_stream.h"
#include "service/upgrade/bucket_file_v1.h"

namespace penstock {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

constexpr std::string_view kMagic = "penstock buckets\n";
constexpr int64_t kVersion = 2;
constexpr size_t kMaxVarintBytes = 10;
// In the 2090s. A slot holds 52 bits.
constexpr int64_t kLatestTime = (int64_t{1} << 52) - (2 * kMaxRefill.count());
constexpr int64_t kMaxTotal = 4 * kMaxUsed;

// The length of a block, and the CRC-32C of every block up to its end.
using BlockHead = std::array<uint32_t, 2>;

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

// Reads one block, and remembers whether anything was out of its range.
class Fields {
 public:
  explicit Fields(std::string_view block)
      : input_(reinterpret_cast<const uint8_t*>(block.data()), static_cast<int>(block.size())) {}

  int64_t Number(int64_t least, int64_t most) {
    uint64_t number = 0;
    ok_ = ok_ && input_.ReadVarint64(&number) && std::cmp_greater_equal(number, least) &&
          std::cmp_less_equal(number, most);
    return ok_ ? static_cast<int64_t>(number) : least;
  }
  Micros Time(Micros earliest = {}) { return Micros(Number(earliest.count(), kLatestTime)); }
  Digest Id() {
    Digest id;
    ok_ = ok_ && input_.ReadRaw(&id, sizeof id);
    return id;
  }

  bool ok() const { return ok_; }
  bool at_end() { return input_.ExpectAtEnd() || input_.BytesUntilLimit() == 0; }

 private:
  CodedInputStream input_;
  bool ok_ = true;
};

// Accepts only what the arithmetic could have left, as far as it relies on that.
Bucket ReadBucket(Fields& fields) {
  Bucket bucket;
  bucket.full_at = fields.Time();
  if (bucket.full_at == Micros::zero()) return bucket;
  bucket.algorithm =
      static_cast<Algorithm>(fields.Number(0, static_cast<int>(Algorithm::kConcurrency)));
  bucket.rate = fields.Number(0, kMaxCount);
  bucket.written_at = fields.Time();
  bucket.busy_ms = static_cast<int32_t>(fields.Number(0, kLongestBusyMs));
  bucket.group_size = fields.Number(1, UINT8_MAX);

  const bool ledger = HasLedger(bucket.algorithm);
  const bool drains = Drains(bucket.algorithm);
  bucket.amount = fields.Number(0, drains ? bucket.rate - 1 : (ledger ? kMaxTotal : kMaxUsed));

  Mark last = {.value = bucket.amount};
  for (int64_t left = fields.Number(ledger ? 1 : 0, drains ? 1 : kMaxCount);
       left > 0 && fields.ok(); --left) {
    last.at = fields.Time(last.at);
    last.value = ledger ? fields.Number(last.value + 1, kMaxTotal) : fields.Number(0, 1LL << 53);
    bucket.marks.PushBack(last);
  }
  return bucket;
}

class Blocks {
 public:
  explicit Blocks(std::istream& input) : input_(input) {}

  // Absent if it is cut short or damaged.
  std::optional<std::string_view> Next() {
    BlockHead head{};
    input_.read(reinterpret_cast<char*>(head.data()), sizeof head);
    // In pieces, so that a damaged length cannot claim memory.
    constexpr size_t kPiece = 1 << 20;
    block_.clear();
    while (input_ && block_.size() < head[0]) {
      const size_t had = block_.size();
      block_.resize(std::min<size_t>(had + kPiece, head[0]));
      input_.read(&block_[had], static_cast<std::streamsize>(block_.size() - had));
    }
    checksum_ = absl::ExtendCrc32c(checksum_, block_);
    if (!input_ || checksum_ != absl::crc32c_t{head[1]}) return std::nullopt;
    return block_;
  }

 private:
  std::istream& input_;
  std::string block_;
  absl::crc32c_t checksum_{};
};

}  // namespace

BucketFileWriter::BucketFileWriter(Instant saved_at) : closed_(kMagic) {
  AppendNumbers(block_, kVersion, saved_at.steady.count(), saved_at.wall.count());
  CloseBlock();
}

void BucketFileWriter::Add(const Digest& id, const Bucket& bucket) {
  block_.append(BytesOf(id));
  if (bucket.full_at == Micros::zero()) {
    AppendNumbers(block_, 0);
    return;
  }
  AppendNumbers(block_, bucket.full_at.count(), bucket.algorithm, bucket.rate,
                bucket.written_at.count(), bucket.busy_ms, bucket.group_size, bucket.amount,
                bucket.marks.view().size());
  for (const Mark& mark : bucket.marks.view()) AppendNumbers(block_, mark.at.count(), mark.value);
}

void BucketFileWriter::CloseBlock() {
  checksum_ = absl::ExtendCrc32c(checksum_, block_);
  const BlockHead head = {static_cast<uint32_t>(block_.size()), static_cast<uint32_t>(checksum_)};
  absl::StrAppend(&closed_, BytesOf(head), block_);
  block_.clear();
}

std::string BucketFileWriter::Take() {
  if (!block_.empty()) CloseBlock();
  return std::exchange(closed_, {});
}

std::string BucketFileWriter::Finish() {
  if (!block_.empty()) CloseBlock();
  CloseBlock();
  return Take();
}

absl::StatusOr<Instant> ReadBucketFile(std::istream& input,
                                       absl::FunctionRef<void(const Digest&, Bucket&&)> visit) {
  const auto damaged = [] { return absl::DataLossError("it is cut short or damaged"); };
  std::string magic(kMagic.size(), '\0');
  input.read(magic.data(), std::ssize(magic));
  Blocks blocks(input);
  std::optional<std::string_view> block = blocks.Next();
  if (magic != kMagic || !block) return damaged();

  Fields head(*block);
  if (const int64_t version = head.Number(1, kMaxCount); version == 1) {
    input.seekg(0);
    ShapesV1 shapes;
    return ReadBucketFileV1(input, shapes, visit);
  } else if (version != kVersion) {
    return absl::FailedPreconditionError(absl::StrCat("it has format version ", version,
                                                      ", and this release reads up to ", kVersion));
  }
  const Instant saved_at = {.steady = head.Time(), .wall = head.Time()};
  if (!head.ok()) return damaged();

  while ((block = blocks.Next()) && !block->empty()) {
    for (Fields fields(*block); !fields.at_end();) {
      const Digest id = fields.Id();
      Bucket bucket = ReadBucket(fields);
      if (!fields.ok()) return damaged();
      visit(id, std::move(bucket));
    }
  }
  if (!block || input.peek() != std::istream::traits_type::eof()) return damaged();
  return saved_at;
}

Bucket CarryOver(Bucket bucket, Instant saved_at, Instant now) {
  const Micros down = std::max(now.wall - saved_at.wall, Micros::zero());
  const Micros shift = now.steady - (saved_at.steady + down);
  bucket.written_at = std::clamp(bucket.written_at + shift, Micros::zero(), now.steady);
  if (bucket.algorithm == Algorithm::kFixedWindow) return bucket;
  if (bucket.full_at == Micros::zero() || bucket.full_at + shift <= now.steady) return {};

  const Micros horizon = now.steady + kMaxRefill;
  bucket.full_at = std::min(bucket.full_at + shift, horizon);
  // A file takes time to write, so a call in it may be later than `saved_at`.
  const Micros latest = HasLedger(bucket.algorithm) ? now.steady : horizon;
  Marks shifted;
  for (const Mark& mark : bucket.marks.view()) {
    shifted.PushBack(
        {.at = std::clamp(mark.at + shift, Micros::zero(), latest), .value = mark.value});
  }
  bucket.marks = std::move(shifted);
  return bucket;
}

}  // namespace penstock
