#include "service/api/calls_in_flight.h"

#include <utility>

namespace penstock {
namespace {

constexpr size_t kMaxIdleDecisions = 2048;

}  // namespace

struct CallsInFlight::Flight {
  UnaryCall* call = nullptr;
  Answer answer;
  Decisions decisions;
  size_t awaited = 0;
};

CallsInFlight::CallsInFlight(Limiter& limiter) : limiter_(limiter) {}

CallsInFlight::~CallsInFlight() = default;

void CallsInFlight::Run(UnaryCall& call, Prepare prepare, Answer answer) {
  Run(call, [&](Decisions& decisions, Answer& chosen) {
    chosen = std::move(answer);
    return prepare(decisions);
  });
}

void CallsInFlight::Run(UnaryCall& call,
                        absl::FunctionRef<absl::Status(Decisions&, Answer&)> prepare) {
  if (idle_.empty()) idle_.push_back(flights_.emplace_back(std::make_unique<Flight>()).get());
  Flight& flight = *idle_.back();
  idle_.pop_back();
  idle_decisions_ -= flight.decisions.pool_.size();

  if (const absl::Status status = prepare(flight.decisions, flight.answer); !status.ok()) {
    Recycle(flight);
    call.Fail(status);
    return;
  }
  flight.call = &call;
  // One more than the decisions, so that none can end the flight inside the loop.
  flight.awaited = flight.decisions.all().size() + 1;
  for (Decision& decision : flight.decisions.all()) {
    limiter_.Decide(decision, [this, &flight] { Arrive(flight); });
  }
  Arrive(flight);
}

void CallsInFlight::Arrive(Flight& flight) {
  if (--flight.awaited > 0) return;
  absl::Status status;
  for (const Decision& decision : flight.decisions.all()) {
    status.Update(decision.transaction.status);
  }
  if (status.ok()) {
    flight.answer(*flight.call, flight.decisions.all());
  } else {
    flight.call->Fail(status);
  }
  Recycle(flight);
}

void CallsInFlight::Recycle(Flight& flight) {
  // An idle flight must not keep replaced rules alive.
  for (Decision& decision : flight.decisions.all()) decision.config.reset();
  // Otherwise every flight could end up as large as the largest batch.
  if (idle_decisions_ > kMaxIdleDecisions && flight.decisions.pool_.size() > 1) {
    flight.decisions = {};
  }
  idle_decisions_ += flight.decisions.pool_.size();
  flight.decisions.size_ = 0;
  idle_.push_back(&flight);
}

}  // namespace penstock
