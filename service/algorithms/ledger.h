#pragma once

#include <cstdint>

#include "service/algorithms/bucket.h"

// Use in order of time, as both sliding windows keep it.
//
// A mark's value is the running total up to and including it, and `amount` is
// the total that has been forgotten. So any sum is a difference, and any search
// a binary one.
namespace penstock::ledger {

int64_t Used(const Bucket& bucket);

// The units recorded before `time`.
int64_t UsedBefore(const Bucket& bucket, Micros time);

// When the n-th oldest unit was recorded, for n from 1 to Used.
Micros TimeOfUnit(const Bucket& bucket, int64_t n);

// Joins the newest mark if that is no older than `join_from`.
void Record(int64_t units, Micros now, Micros join_from, Bucket& bucket);

// Both take any number of units, and stop at none left.
void ForgetOldest(int64_t units, Bucket& bucket);
void ForgetNewest(int64_t units, Bucket& bucket);

}  // namespace penstock::ledger
