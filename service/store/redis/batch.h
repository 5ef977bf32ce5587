#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "service/algorithms/bucket.h"
#include "service/store/memory/memory_store.h"
#include "service/store/redis/router.h"

namespace penstock {

// A transaction on its way to the store.
struct Errand {
  Transaction* transaction = nullptr;
  // If set, the wall time from which the store must leave it undone.
  Micros void_from{};
  // Whether it is void too if its first charge, which must be a look, fits.
  bool void_if_first_fits = false;
  // The transaction has outcomes only after kDone, and if it was not void.
  absl::AnyInvocable<void(SendResult) &&> done;
};

// The transactions of one run of the script in settle/: writes its arguments and reads its reply.
// Reusing one keeps its memory.
class Batch {
 public:
  // A transaction may have no more: Lua's stack must hold its keys.
  static constexpr size_t kMaxCharges = 4096;

  void Add(Errand errand);
  void Clear();

  // Keeps the script, which holds up the whole store, to about a millisecond.
  bool full() const { return charge_count_ >= 256; }
  size_t bucket_count() const { return ids_.size(); }
  std::vector<Errand>& errands() { return errands_; }

  // The steady time is the store's own, except in a test.
  void Encode(const Keyspace& keyspace, size_t lane, Instant now, bool is_test,
              CommandArgs& arguments);

  // Gives each transaction its outcomes, by settling it again on the buckets as the script found
  // them, and leaves the buckets in `mirror`, whose time is `local_now`. False if the reply is
  // not the script's.
  bool Replay(const redisReply& reply, MemoryStore& mirror, Instant local_now);

 private:
  void EncodeCharge(const Charge& charge, size_t bucket);

  std::vector<Errand> errands_;
  size_t charge_count_ = 0;
  Instant encoded_at_;

  absl::flat_hash_map<Digest, size_t> index_of_;
  std::vector<Digest> ids_;
  // For each charge in turn, the index of its bucket.
  std::vector<size_t> charged_;
  // Each with the size of its group.
  std::vector<std::pair<Limit, uint8_t>> limits_;
  // The buckets that are sliding logs.
  std::vector<size_t> logs_;
  std::string transactions_;
  std::string scratch_;

  std::vector<Bucket> buckets_;
  std::vector<Bucket*> pointers_;
};

}  // namespace penstock
