#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <vector>

#include "service/store/store.h"

namespace penstock {

// A store under test, empty at first, whose clock starts at
// ManualClock::kDefaultStart and moves only when told to.
class StoreDriver {
 public:
  virtual ~StoreDriver() = default;

  // Returns once the store has settled it.
  virtual void Apply(Transaction& transaction) = 0;
  virtual void Advance(Micros span) = 0;
};

// What every store must do. To run it on one, link :store_contract and write
//
//   INSTANTIATE_TEST_SUITE_P(Name, StoreContract, testing::Values(MakeDriver));
class StoreContract : public testing::TestWithParam<std::function<std::unique_ptr<StoreDriver>()>> {
 protected:
  Transaction Apply(std::vector<Charge> charges);
  // How many of `count` such transactions are admitted.
  int Admitted(int count, const std::vector<Charge>& charges);
  int64_t Remaining(Charge charge);

  const std::unique_ptr<StoreDriver> store_ = GetParam()();
};

}  // namespace penstock
