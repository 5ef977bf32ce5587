#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "service/api/unary_call.h"
#include "service/limiter/decision.h"
#include "service/limiter/limiter.h"

namespace penstock {

// The decisions of one RPC.
class Decisions {
 public:
  // The reference lasts until the next Add.
  Decision& Add() {
    if (size_ == pool_.size()) pool_.emplace_back();
    return pool_[size_++];
  }
  void RemoveLast() { pool_[--size_].config.reset(); }
  std::span<Decision> all() { return {pool_.data(), size_}; }
  std::span<const Decision> all() const { return {pool_.data(), size_}; }

 private:
  friend class CallsInFlight;

  std::vector<Decision> pool_;
  size_t size_ = 0;
};

// Carries RPCs from their handler to their answer, which may come later, and
// recycles their memory. One thread owns it.
class CallsInFlight {
 public:
  // Adds the prepared decisions of the call. An error fails it uncharged.
  using Prepare = absl::FunctionRef<absl::Status(Decisions&)>;
  // Replies to the call. It runs only if the store settled every decision.
  using Answer = absl::AnyInvocable<void(UnaryCall&, std::span<const Decision>)>;

  explicit CallsInFlight(Limiter& limiter);
  ~CallsInFlight();

  void Run(UnaryCall& call, Prepare prepare, Answer answer);
  // For a call whose answer depends on what `prepare` finds.
  void Run(UnaryCall& call, absl::FunctionRef<absl::Status(Decisions&, Answer&)> prepare);

 private:
  struct Flight;

  void Arrive(Flight& flight);
  void Recycle(Flight& flight);

  Limiter& limiter_;
  std::vector<std::unique_ptr<Flight>> flights_;
  std::vector<Flight*> idle_;
  // In the pools of the idle flights.
  size_t idle_decisions_ = 0;
};

}  // namespace penstock
