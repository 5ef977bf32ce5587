#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "penstock/v1/admin.pb.h"
#include "service/admin/admin_parts.h"
#include "service/admin/bucket_access.h"
#include "service/admin/key_admin.h"
#include "service/admin/subject.h"
#include "service/rules/api_key.h"

namespace penstock {

// What penstock.v1.Admin does, apart from any transport. Any thread but a worker
// may call any method, and each may block. `peer` says in the log who asked.
class Admin {
 public:
  explicit Admin(AdminParts parts);

  absl::StatusOr<v1::ExplainResponse> Explain(const v1::ExplainRequest& request) const;
  absl::StatusOr<v1::GetUsageResponse> GetUsage(const v1::GetUsageRequest& request) const;
  absl::StatusOr<v1::ListTopCallersResponse> ListTopCallers(
      const v1::ListTopCallersRequest& request) const;
  absl::StatusOr<v1::ResetResponse> Reset(const v1::ResetRequest& request, std::string_view peer);
  absl::StatusOr<v1::SetOverrideResponse> SetOverride(const v1::SetOverrideRequest& request,
                                                      std::string_view peer);
  absl::StatusOr<v1::ClearOverrideResponse> ClearOverride(const v1::ClearOverrideRequest& request,
                                                          std::string_view peer);
  v1::ListOverridesResponse ListOverrides(const v1::ListOverridesRequest& request) const;
  absl::StatusOr<v1::SetKeyResponse> SetKey(const v1::SetKeyRequest& request,
                                            std::string_view peer);
  absl::StatusOr<v1::DeleteKeyResponse> DeleteKey(const v1::DeleteKeyRequest& request,
                                                  std::string_view peer);
  absl::StatusOr<v1::ListKeysResponse> ListKeys(const v1::ListKeysRequest& request) const;
  absl::StatusOr<v1::ImportKeysResponse> ImportKeys(const v1::ImportKeysRequest& request,
                                                    std::string_view peer);

 private:
  using Target = OverrideRegistry::Target;

  absl::StatusOr<ResolvedSubject> Find(const v1::Subject& subject) const;
  // Returns those digests of the key `text` under which an override is stored.
  KeyDigests OverriddenSpellings(std::string_view domain, std::string_view text) const;
  // Returns the key, workspace or range that an override of `subject` is for.
  absl::StatusOr<Target> FindTarget(const v1::Subject& subject) const;
  absl::StatusOr<std::vector<Target>> FindTargetsToClear(const v1::Subject& subject,
                                                         std::string& domain) const;
  std::vector<Digest> SeenKeys(std::string_view domain) const;
  // For these two the domain need not be loaded.
  v1::Identity IdentifyTarget(std::string_view domain, const Target& target) const;
  v1::Identity IdentifyKey(const Config& config, std::string_view domain, const Digest& key) const;
  v1::Identity IdentifySubject(const ResolvedSubject& subject) const;

  AdminParts parts_;
  BucketAccess buckets_;
  KeyAdmin keys_;
};

}  // namespace penstock
