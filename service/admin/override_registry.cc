#include "service/admin/override_registry.h"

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

namespace penstock {
namespace {

// Bounds the time that one Set spends on deleting expired overrides.
constexpr size_t kMostSwept = 100;

std::string IdOf(std::string_view domain, const Digest& key) {
  return absl::StrCat(absl::CHexEscape(domain), " ", key.Hex());
}

absl::StatusOr<OverrideRegistry::Record> Interpret(const v1::KeyOverride& written) {
  const absl::StatusOr<Digest> key = ParseKey(written.key());
  if (!key.ok()) return key.status();
  Override effect = {.reason = written.reason()};
  const v1::Change& change = written.change();
  if (change.has_plan()) {
    effect.kind = Override::Kind::kPlan;
    effect.plan = change.plan();
  } else if (change.has_limit()) {
    absl::StatusOr<std::vector<Limit>> limits = ParseLimits(change.limit());
    if (!limits.ok()) return limits.status();
    effect.kind = Override::Kind::kLimits;
    effect.limits = *std::move(limits);
  } else if (!change.ban()) {
    return absl::InvalidArgumentError("an override needs a plan, a limit or a ban");
  }
  if (written.has_expires_at()) {
    effect.expires_at =
        Micros(google::protobuf::util::TimeUtil::TimestampToMicroseconds(written.expires_at()));
  }
  return OverrideRegistry::Record{.written = std::make_shared<v1::KeyOverride>(written),
                                  .key = *key,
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
  auto overrides = std::make_shared<Overrides>(*published_);
  for (const auto& [id, stored] : changes) {
    const absl::MutexLock lock(mutex_);
    if (const auto old = records_.extract(id)) {
      (*overrides)[old.mapped().written->domain()].erase(old.mapped().key);
    }
    if (!stored) continue;
    if (absl::StatusOr<Record> record = Decode(*stored); record.ok()) {
      (*overrides)[record->written->domain()][record->key] = record->effect;
      records_[id] = *std::move(record);
    } else {
      LOG(ERROR) << "A stored override cannot be read, and is not in force" << Field("id", id)
                 << Field("error", record.status().message());
    }
  }
  // A domain without overrides costs its calls no lookup.
  absl::erase_if(*overrides, [](const auto& domain) { return domain.second.empty(); });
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
      "there are ", kMaxOverrides, " overrides already; move some into the policy's keys"));
}

absl::Status OverrideRegistry::Set(const v1::KeyOverride& written) {
  const absl::StatusOr<Record> record = Interpret(written);
  if (!record.ok()) return record.status();
  const std::string id = IdOf(written.domain(), record->key);
  std::string stored;
  absl::Status status = google::protobuf::json::MessageToJsonString(written, &stored);

  const absl::MutexLock lock(write_mutex_);
  OverrideStorage::Changes sweep;
  if (status.ok()) status = MakeRoom(id, sweep);
  if (status.ok() && !sweep.empty()) status = storage_->Write(sweep);
  return status.ok() ? storage_->Write({{id, stored}}) : status;
}

absl::Status OverrideRegistry::Clear(std::string_view domain, const Digest& key) {
  const absl::MutexLock lock(write_mutex_);
  return storage_->Write({{IdOf(domain, key), std::nullopt}});
}

std::shared_ptr<const v1::KeyOverride> OverrideRegistry::Find(std::string_view domain,
                                                              const Digest& key) const {
  const absl::MutexLock lock(mutex_);
  const auto entry = records_.find(IdOf(domain, key));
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
