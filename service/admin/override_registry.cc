#include "service/admin/override_registry.h"

#include <optional>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/util/time_util.h"
#include "penstock/v1/admin.pb.h"
#include "service/config/yaml/limit_reader.h"
#include "service/observe/logging/logging.h"
#include "service/rules/api_key.h"
#include "service/rules/billing_anchor.h"
#include "service/rules/key_table.h"

namespace penstock {
namespace {

// Bounds the time that one Set spends on deleting expired overrides.
constexpr size_t kMostSwept = 100;

using Target = OverrideRegistry::Target;

std::string IdOf(std::string_view domain, const Target& target) {
  const std::string prefix = absl::CHexEscape(domain) + " ";
  if (const auto* key = std::get_if<Digest>(&target)) return prefix + key->Hex();
  if (const auto* range = std::get_if<Network>(&target)) return prefix + "ip=" + range->ToString();
  return prefix + "workspace=" + absl::BytesToHexString(std::get<std::string>(target));
}

absl::StatusOr<Target> TargetOf(const v1::KeyOverride& written) {
  if (!written.workspace().empty()) return Target(written.workspace());
  if (written.ip().empty()) return ParseKey(written.key());
  const std::optional<Network> range = Network::Parse(written.ip());
  if (range && (written.change().ban() || written.change().exempt())) return Target(*range);
  return absl::InvalidArgumentError("an override of addresses needs a range, and a ban or exempt");
}

absl::Status ReadChange(const v1::Change& change, Override& effect) {
  if (change.has_plan()) {
    effect.kind = Override::Kind::kPlan;
    effect.plan = change.plan();
  } else if (change.has_limit()) {
    absl::StatusOr<std::vector<Limit>> limits = ParseLimits(change.limit());
    if (!limits.ok()) return limits.status();
    effect.kind = Override::Kind::kLimits;
    effect.limits = *std::move(limits);
  } else if (!change.named_limits().limits().empty()) {
    effect.kind = Override::Kind::kNamedLimits;
    for (const auto& [name, text] : change.named_limits().limits()) {
      absl::StatusOr<std::vector<Limit>> limits = ParseNamedLimit(text);
      if (!limits.ok()) return limits.status();
      effect.named_limits.push_back({.name = name, .limits = *std::move(limits)});
    }
  } else if (change.has_billing_anchor()) {
    const absl::StatusOr<BillingAnchor> anchor = ParseBillingAnchor(change.billing_anchor());
    if (!anchor.ok()) return anchor.status();
    effect.kind = Override::Kind::kAnchor;
    effect.anchor = *anchor;
  } else if (change.exempt()) {
    effect.kind = Override::Kind::kExempt;
  } else if (!change.ban()) {
    return absl::InvalidArgumentError(
        "an override needs a plan, a limit, a billing anchor, an exemption or a ban");
  }
  return absl::OkStatus();
}

// The target must have no override in `overrides`.
void Add(const OverrideRegistry::Record& record, KeyOverrides& overrides) {
  if (const auto* key = std::get_if<Digest>(&record.target)) {
    overrides[*key] = record.effect;
  } else if (const auto* range = std::get_if<Network>(&record.target)) {
    overrides.networks[*range] = record.effect;
    ++overrides.network_lengths[range->length];
  } else {
    overrides.workspaces[std::get<std::string>(record.target)] = record.effect;
  }
}

void Remove(const Target& target, KeyOverrides& overrides) {
  if (const auto* key = std::get_if<Digest>(&target)) {
    overrides.erase(*key);
  } else if (const auto* range = std::get_if<Network>(&target)) {
    overrides.networks.erase(*range);
    auto& lengths = overrides.network_lengths;
    if (--lengths[range->length] == 0) lengths.erase(range->length);
  } else {
    overrides.workspaces.erase(std::get<std::string>(target));
  }
}

absl::StatusOr<OverrideRegistry::Record> Interpret(const v1::KeyOverride& written) {
  const absl::StatusOr<Target> target = TargetOf(written);
  if (!target.ok()) return target.status();
  Override effect = {.reason = written.reason()};
  if (absl::Status status = ReadChange(written.change(), effect); !status.ok()) return status;
  if (written.has_expires_at()) {
    effect.expires_at =
        Micros(google::protobuf::util::TimeUtil::TimestampToMicroseconds(written.expires_at()));
  }
  return OverrideRegistry::Record{.written = std::make_shared<v1::KeyOverride>(written),
                                  .target = *target,
                                  .effect = std::move(effect)};
}

absl::StatusOr<OverrideRegistry::Record> Decode(std::string_view stored) {
  v1::KeyOverride written;
  // A later release in the same fleet may have added fields.
  const absl::Status status = google::protobuf::json::JsonStringToMessage(
      stored, &written, {.ignore_unknown_fields = true});
  return status.ok() ? Interpret(written) : status;
}

}  // namespace

OverrideRegistry::OverrideRegistry(std::unique_ptr<OverrideStorage> storage, const Clock& clock,
                                   Publish publish)
    : clock_(clock), publish_(std::move(publish)), storage_(std::move(storage)) {}

absl::Status OverrideRegistry::Open() {
  return storage_->Open([this](const OverrideStorage::Changes& changes) { OnChange(changes); });
}

void OverrideRegistry::OnChange(const OverrideStorage::Changes& changes) {
  const absl::MutexLock publish_lock(publish_mutex_);
  auto overrides = std::make_shared<Overrides>(*published_);
  for (const auto& [id, stored] : changes) {
    const absl::MutexLock lock(mutex_);
    if (const auto old = records_.extract(id)) {
      Remove(old.mapped().target, (*overrides)[old.mapped().written->domain()]);
    }
    if (!stored) continue;
    if (absl::StatusOr<Record> record = Decode(*stored); record.ok()) {
      Add(*record, (*overrides)[record->written->domain()]);
      records_[id] = *std::move(record);
    } else {
      LOG(ERROR) << "A stored override cannot be read, and is not in force" << Field("id", id)
                 << Field("error", record.status().message());
    }
  }
  PublishLocked(std::move(overrides));
}

void OverrideRegistry::PublishKeyTable(const std::string& domain,
                                       std::shared_ptr<const KeyTable> table) {
  const absl::MutexLock lock(publish_mutex_);
  auto overrides = std::make_shared<Overrides>(*published_);
  (*overrides)[domain].table = table->size() > 0 ? std::move(table) : nullptr;
  PublishLocked(std::move(overrides));
}

void OverrideRegistry::PublishLocked(std::shared_ptr<Overrides> overrides) {
  // A domain without overrides costs its calls no lookup.
  absl::erase_if(*overrides, [](const auto& domain) { return domain.second.has_nothing(); });
  published_ = std::move(overrides);
  publish_(published_);
}

bool OverrideRegistry::InForce(const Record& record) const {
  return clock_.Now().wall < record.effect.expires_at;
}

absl::Status OverrideRegistry::MakeRoom(const std::string& id,
                                        OverrideStorage::Changes& changes) const {
  const absl::MutexLock lock(mutex_);
  if (records_.size() < kMaxOverrides || records_.contains(id)) return absl::OkStatus();
  for (const auto& [other, record] : records_) {
    if (!InForce(record) && changes.size() < kMostSwept) changes[other] = std::nullopt;
  }
  if (!changes.empty()) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "there are ", kMaxOverrides, " overrides already; move some into the key table"));
}

absl::Status OverrideRegistry::Set(const v1::KeyOverride& written) {
  const absl::StatusOr<Record> record = Interpret(written);
  if (!record.ok()) return record.status();
  const std::string id = IdOf(written.domain(), record->target);
  std::string stored;
  absl::Status status = google::protobuf::json::MessageToJsonString(written, &stored);

  const absl::MutexLock lock(write_mutex_);
  OverrideStorage::Changes sweep;
  if (status.ok()) status = MakeRoom(id, sweep);
  if (status.ok() && !sweep.empty()) status = storage_->Write(sweep);
  return status.ok() ? storage_->Write({{id, stored}}) : status;
}

absl::Status OverrideRegistry::Clear(std::string_view domain, const Target& target) {
  const absl::MutexLock lock(write_mutex_);
  return storage_->Write({{IdOf(domain, target), std::nullopt}});
}

std::shared_ptr<const v1::KeyOverride> OverrideRegistry::Find(std::string_view domain,
                                                              const Target& target) const {
  const absl::MutexLock lock(mutex_);
  const auto entry = records_.find(IdOf(domain, target));
  return entry != records_.end() && InForce(entry->second) ? entry->second.written : nullptr;
}

std::vector<OverrideRegistry::Record> OverrideRegistry::List() const {
  const absl::MutexLock lock(mutex_);
  std::vector<Record> records;
  for (const auto& [id, record] : records_) {
    if (InForce(record)) records.push_back(record);
  }
  return records;
}

}  // namespace penstock
