#pragma once

#include <cstdint>

#include "service/base/digest.h"
#include "service/rules/match/policy_model.h"
#include "service/rules/spec/diagnostics.h"
#include "service/rules/spec/policy_spec.h"

namespace penstock {

// Adds the plans, the default plan and the listed keys to `model`.
void CompilePlansAndKeys(const PolicySpec& spec, PolicyModel& model, Diagnostics& diagnostics);

// Returns the digest of an API key, which may be written as "sha256:" and that digest.
Digest CompileKey(const Text& key, PolicyModel& model, Diagnostics& diagnostics);

// Returns the place of the named plan in `model`.
uint16_t FindPlan(const Text& name, const PolicyModel& model, Diagnostics& diagnostics,
                  Secrecy secrecy = Secrecy::kPublic);

}  // namespace penstock
