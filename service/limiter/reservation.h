#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "service/algorithms/charge.h"
#include "service/limiter/charges.h"
#include "service/limiter/request.h"
#include "service/rules/grant_terms.h"
#include "service/rules/rule.h"

// What a request does to a rate whose real cost is known only when the call has ended.
namespace penstock {

// Returns the defaults for a rule that has no terms.
const GrantTerms& TermsOf(const Rule& rule);

std::optional<uint64_t> FindAmount(std::span<const MeterAmount> amounts, std::string_view meter);

// Completes the last of `charges`, which is on a rate of `rule`, and has been set up as if the rule
// had no terms and the request no estimates. It may remove that charge.
void ApplyTerms(const PolicyRequest& request, const Rule& rule, Charges& charges);

// Adds the charge that settles or renews a reservation, as the purpose of `charges` says.
void AddSettlement(const Rule& rule, const Grant::Reservation& reservation, const Ending& ending,
                   Charges& charges);

// Whether the grant of a call keeps what `charge`, one of the call's, takes.
bool IsReserved(const Charge& charge, const Grant& grant);

// Returns a rule of `meter` that the settlement has a charge for, or null. One with no `reserve` of
// its own comes first.
const Rule* FindSettledRule(const Charges& settlement, std::string_view meter);

}  // namespace penstock
