#include "service/config/yaml/plan_reader.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "service/config/yaml/condition_reader.h"
#include "service/config/yaml/limit_reader.h"
#include "service/rules/limit_syntax.h"

namespace penstock {
namespace {

constexpr FileReader::Names kSecret = FileReader::Names::kMayBeSecret;

constexpr std::array<std::string_view, 9> kKeyFields = {
    "plan", "workspace", "label", "limit", "algorithm", "burst", "burst_window", "slots", "queue"};

void ReadPlans(FileReader& reader, const YamlNode& node, PolicyModel& model) {
  const Fields plans = reader.Mapping(node, "plans");
  if (plans.size() > ListedKey::kMostPlans) {
    reader.Fail(node, absl::StrCat("more than ", ListedKey::kMostPlans, " plans"));
  }
  for (const YamlEntry& plan : plans) {
    if (!reader.ok()) return;
    model.plan_places[plan.name] = static_cast<uint16_t>(model.plans.size());
    model.plans.push_back(
        {.name = std::string(plan.name), .limits = ReadLimits(reader, *plan.value, {})});
  }
}

class KeyReader {
 public:
  KeyReader(FileReader& reader, PolicyModel& model) : reader_(reader), model_(model) {}

  void Read(const YamlNode& node) {
    if (node.is_list()) {
      // A bare list names keys that are on the default plan.
      for (const YamlNode& item : reader_.Items(node)) Add(item, {.plan = model_.default_plan});
      return;
    }
    const Fields keys = reader_.Mapping(node, "keys", kSecret);
    model_.keys.reserve(keys.size());
    for (const YamlEntry& entry : keys) {
      if (!reader_.ok()) return;
      Add(*entry.key, ReadEntry(*entry.value));
    }
    model_.names.shrink_to_fit();
  }

 private:
  void Add(const YamlNode& name, const ListedKey& key) {
    const Digest digest = ReadKey(reader_, name, model_);
    if (reader_.document().Text(name).find_first_of(" \t") != std::string_view::npos) {
      with_scheme_.insert(digest);
    }
    if (model_.keys.emplace(digest, key).second) {
      ++model_.plans[key.plan].keys;
    } else if (with_scheme_.contains(digest)) {
      reader_.Warn(name, "this is another spelling of an earlier key, whose entry counts");
    } else {
      reader_.Fail(name, "this key is listed twice, as text or as its digest");
    }
  }

  ListedKey ReadEntry(const YamlNode& node) {
    ListedKey key = {.plan = model_.default_plan};
    if (node.is_mapping()) {
      ReadFields(reader_.Mapping(node, "a key's entry", kSecret), key);
    } else if (IsLimit(node)) {
      key.own_limits = Keep(ReadLimits(reader_, node, {}));
    } else if (node.is_list()) {
      reader_.Fail(node, "each item of this list must be a limit, such as 600/minute");
    } else if (!reader_.document().IsNull(node)) {
      key.plan = ReadPlanName(reader_, node, model_, kSecret);
    }
    return key;
  }

  // As against the name of a plan. Whatever else it is may be a key, and so must
  // not reach the limit parser, whose errors quote it.
  bool IsLimit(const YamlNode& node) const {
    if (reader_.document().IsNull(node)) return false;
    return std::ranges::all_of(reader_.Items(node), [this](const YamlNode& item) {
      const std::string_view text = reader_.document().Text(item);
      return item.is_mapping() ||
             (!model_.plan_places.contains(text) && (text == "unlimited" || ParseLimit(text).ok()));
    });
  }

  void ReadFields(const Fields& fields, ListedKey& key) {
    reader_.RefuseUnknown(fields, kKeyFields, kSecret);
    if (const YamlNode* plan = fields.Find("plan")) {
      key.plan = ReadPlanName(reader_, *plan, model_, kSecret);
    }
    ReadName(fields, "workspace", key.workspace, key.workspace_size);
    ReadName(fields, "label", key.label, key.label_size);
    if (const YamlNode* limit = fields.Find("limit")) {
      key.own_limits = Keep(ReadLimits(reader_, *limit, fields));
    } else {
      RefuseSettings(reader_, fields, "a key that has no limit of its own");
    }
  }

  void ReadName(const Fields& fields, std::string_view field, uint32_t& place, uint8_t& size) {
    const YamlNode* node = fields.Find(field);
    if (node == nullptr || reader_.document().IsNull(*node)) return;
    const std::string_view name = reader_.Text(*node, field);
    if (name.size() > ListedKey::kLongestName) {
      reader_.Fail(*node, absl::StrCat(field, " is over ", ListedKey::kLongestName, " bytes"));
      return;
    }
    place = static_cast<uint32_t>(model_.names.size());
    size = static_cast<uint8_t>(name.size());
    model_.names.append(name);
  }

  // Keys with equal limits share them.
  uint32_t Keep(std::vector<Limit> limits) {
    uint32_t& place = own_limits_[DescribeLimits(limits)];
    if (place == 0) {
      model_.own_limits.push_back(std::move(limits));
      place = static_cast<uint32_t>(model_.own_limits.size());
    }
    return place;
  }

  FileReader& reader_;
  PolicyModel& model_;
  absl::flat_hash_map<std::string, uint32_t> own_limits_;
  // Keys that were written with a scheme, such as "Token k".
  absl::flat_hash_set<Digest> with_scheme_;
};

}  // namespace

void ReadPlansAndKeys(FileReader& reader, const Fields& top, PolicyModel& model) {
  if (const YamlNode* plans = top.Find("plans")) ReadPlans(reader, *plans, model);
  if (const YamlNode* name = top.Find("default_plan")) {
    model.default_plan = ReadPlanName(reader, *name, model);
  }
  if (const YamlNode* keys = top.Find("keys")) KeyReader(reader, model).Read(*keys);
}

}  // namespace penstock
