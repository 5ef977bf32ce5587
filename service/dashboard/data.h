#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "service/observe/history/history.h"
#include "service/observe/metrics/counters.h"
#include "service/observe/rules_status.h"

namespace penstock {

// The JSON that the dashboard's script asks for. Each may take tens of milliseconds.

std::string OverviewJson(const RulesStatus& status, const Tallies& tallies, History& history,
                         int minutes);

// The callers that `text` names, as CallerDirectory::Find reads it.
std::string FindJson(const RulesStatus& status, History& history, std::string_view text);

// `id` is a caller's, from one of the above. Absent if it is malformed.
std::optional<std::string> HistoryJson(History& history, std::string_view id);

}  // namespace penstock
