#include "service/rules/match/trust.h"

#include <optional>
#include <string_view>

#include "service/rules/billing_anchor.h"

namespace penstock {

void ApplyVouched(const PolicyModel& model, const Call& call, Caller& caller) {
  if (call.attributes.empty()) return;
  const auto trusted = [&](VouchedAttribute attribute) {
    const std::string_view value = FindAttribute(call, kVouchedAttributes[attribute]);
    caller.untrusted[attribute] = !value.empty() && model.trust[attribute] == Trust::kIgnored;
    return model.trust[attribute] == Trust::kTrusted ? value : std::string_view();
  };
  if (const std::string_view name = trusted(kVouchedPlan); !name.empty()) {
    const auto place = model.plan_places.find(name);
    caller.unknown_plan = place == model.plan_places.end();
    if (!caller.unknown_plan) SetPlan(model.plans[place->second], Source::kCaller, caller);
    caller.vouched = true;
  }
  if (const std::string_view workspace = trusted(kVouchedWorkspace); !workspace.empty()) {
    caller.workspace = workspace;
    caller.workspace_source = Source::kCaller;
    caller.vouched = true;
  }
  if (const std::string_view text = trusted(kVouchedAnchor); !text.empty()) {
    const std::optional<BillingAnchor> anchor = ReadBillingAnchor(text);
    caller.bad_anchor = !anchor;
    if (anchor) caller.billing_anchor = *anchor;
    caller.vouched = true;
  }
}

}  // namespace penstock
