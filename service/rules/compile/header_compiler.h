#pragma once

#include "service/rules/header_options.h"
#include "service/rules/spec/diagnostics.h"
#include "service/rules/spec/policy_spec.h"

namespace penstock {

// Checks `headers` and `refusal_headers`.
HeaderOptions CompileHeaders(const PolicySpec& spec, Diagnostics& diagnostics);

}  // namespace penstock
