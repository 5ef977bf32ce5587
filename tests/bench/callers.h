#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "absl/random/zipf_distribution.h"
#include "tests/bench/dialect.h"

namespace penstock::bench {

enum class Spread : uint8_t { kUniform, kZipf, kNew };

// Chooses who makes each call, and keeps the books against which the verdicts are checked.
//
// One call in a hundred may come from a runaway caller, whose calls are costly enough to pass the
// limit. So even a run that is meant to be admitted catches a server that counts nothing.
class Callers {
 public:
  struct Options {
    Spread spread = Spread::kUniform;
    // Callers are numbered from `first`. With kNew there is no end to them.
    uint32_t first = 0;
    uint32_t count = 1;
    // The runaway's number, or zero for none.
    uint32_t runaway = 0;
    uint32_t runaway_cost = 1;
    // Units that each caller has left at the start. None come back during the run.
    uint64_t limit = 0;
    uint64_t seed = 1;
  };

  explicit Callers(const Options& options);

  uint32_t Next();
  bool IsRunaway(uint32_t caller) const { return caller != 0 && caller == options_.runaway; }
  uint32_t runaway_cost() const { return options_.runaway_cost; }

  void Record(uint32_t caller, Verdict verdict);

  uint64_t admitted() const { return admitted_; }
  uint64_t refused() const { return refused_; }
  uint64_t failed() const { return failed_; }
  // The sum over callers of how far their admitted calls are from what the limit allows.
  uint64_t Wrong() const;

 private:
  struct Account {
    uint32_t calls = 0;
    uint32_t admitted = 0;
  };

  Options options_;
  std::mt19937_64 random_;
  absl::zipf_distribution<uint32_t> zipf_;
  uint64_t issued_ = 0;
  uint32_t next_new_;
  // Empty with kNew, where each call is its caller's first.
  std::vector<Account> accounts_;
  Account runaway_;
  uint64_t admitted_ = 0;
  uint64_t refused_ = 0;
  uint64_t failed_ = 0;
  uint64_t new_refused_ = 0;
};

}  // namespace penstock::bench
