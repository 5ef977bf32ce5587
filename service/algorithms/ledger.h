#pragma once

#include <cstdint>

#include "service/algorithms/bucket.h"

// Use in order of time, as both sliding windows keep it.
//
// A mark's value is the running total up to and including it, and `amount` is
// the total that has been forgotten. So any sum is a difference, and any search
// a binary one.
namespace penstock::ledger {

inline int64_t Total(const Bucket& bucket) {
  return bucket.marks.empty() ? bucket.amount : bucket.marks.view().back().value;
}

// Returns the running total just before `time`.
int64_t TotalBefore(const Bucket& bucket, Micros time);

// Returns when the running total reached `total`, which is above `amount` and at most Total.
Micros TimeOfTotal(const Bucket& bucket, int64_t total);

// The units join the newest mark if that is no older than `join_from`.
void Record(int64_t units, Micros now, Micros join_from, Bucket& bucket);

void ForgetBefore(Micros time, Bucket& bucket);

// Takes any number of units, and stops at none left.
void ForgetNewest(int64_t units, Bucket& bucket);

// Replaces the bucket's use by the newest `units` of `other`.
void CopyNewest(int64_t units, const Bucket& other, Bucket& bucket);

// Takes up to `units` from the one mark that holds a call made at `time`: the next mark if that is
// before `joined_until`, or else the nearest within kRoundTripTolerance.
void ForgetAt(int64_t units, Micros time, Micros joined_until, Bucket& bucket);

}  // namespace penstock::ledger
