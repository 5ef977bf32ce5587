#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "service/observe/history/history.h"
#include "service/observe/metrics/counters.h"
#include "service/observe/rules_status.h"

namespace penstock {

// The JSON that the dashboard's script asks for. Each may take tens of milliseconds.

std::string OverviewJson(const RulesStatus& status, const AllCounters& counters, History& history,
                         int minutes);

// Lists the callers that `text` names, as CallerDirectory::Find reads it.
std::string FindJson(const RulesStatus& status, History& history, std::string_view text);

// Lists the minutes of the caller whose `id` came from one of the above. Returns nothing if `id` is
// malformed.
std::optional<std::string> HistoryJson(History& history, std::string_view id);

}  // namespace penstock
