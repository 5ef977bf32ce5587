#pragma once

#include <cstdint>
#include <vector>

#include "service/rules/match/call_facts.h"
#include "service/rules/match/policy_model.h"

// What a call pays under `exempt` and `costs`. `candidates` is scratch space.
namespace penstock {

// Returns the first entry of `exempt` that the call meets however it is read, or null.
const std::vector<Condition>* FindExemption(const PolicyModel& model, CallFacts& facts,
                                            std::vector<uint32_t>& candidates);

// Returns the highest price of any reading of the call. A reading that no entry prices costs 1.
uint64_t FindPrice(const PolicyModel& model, CallFacts& facts, std::vector<uint32_t>& candidates);

}  // namespace penstock
