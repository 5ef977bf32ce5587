#include "service/store/layers/fleet_store.h"

#include <utility>

namespace penstock {

FleetStore::FleetStore(RemoteStore& store, Fleet& fleet, const Clock& timers, Options options,
                       Fallback::Callbacks callbacks)
    : fleet_(fleet),
      lanes_(store, timers),
      unsent_(store, fleet, lanes_),
      fallback_(unsent_, store, fleet, lanes_, options.on_failure, std::move(callbacks)),
      splitter_(fleet.memory(), fallback_, store),
      refusals_(splitter_, unsent_, fleet) {
  if (options.repairs) repair_.emplace(store, unsent_, fleet, lanes_);
}

bool FleetStore::Tick() {
  const bool all_open = lanes_.Check();
  unsent_.SendSome();
  refusals_.Sweep();
  if (repair_) repair_->Tick();

  FleetHealth::Counts counts = fallback_.TakeCounts();
  counts.refused_locally = refusals_.TakeCount();
  fleet_.health().Add(counts);
  return all_open;
}

}  // namespace penstock
