#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "penstock/v1/admin.pb.h"
#include "service/admin/admin_parts.h"
#include "service/admin/key_edit.h"

namespace penstock {

// Checks what operators ask of the key table against the policy, and gathers the parts of an
// import. Any thread but a worker may call any method, and each may block. No error quotes what it
// was given, which may be a key in the wrong field.
class KeyAdmin {
 public:
  // `parts` must outlive it.
  explicit KeyAdmin(const AdminParts& parts) : parts_(parts) {}

  // Returns whether the key is new to the table.
  absl::StatusOr<bool> Set(const Domain& domain, const Digest& key,
                           const v1::SetKeyRequest& request);
  // Returns whether the table had the key. The domain need not be loaded.
  absl::StatusOr<bool> Delete(const std::string& domain, const Digest& key);
  absl::StatusOr<v1::ListKeysResponse> List(const v1::ListKeysRequest& request) const;
  absl::StatusOr<v1::ImportKeysResponse> Import(const v1::ImportKeysRequest& request,
                                                std::string_view peer);

 private:
  // Edits that wait for the rest of their import.
  struct Gathered {
    Config config;
    const Domain* domain = nullptr;
    std::vector<KeyEdit> edits;
    // The texts that the edits point to.
    std::deque<std::string> texts;
    // On the steady clock.
    Micros last_part{};
  };

  static absl::Status Gather(const Domain& domain, const v1::ImportKeysRequest& request,
                             Gathered& gathered);
  // Takes an import out of `imports_`, or starts one if `id` is empty.
  absl::StatusOr<std::unique_ptr<Gathered>> Resume(const std::string& id);
  absl::StatusOr<KeyCounts> Apply(const Domain& domain, std::vector<KeyEdit>& edits, bool replace);

  const AdminParts& parts_;
  absl::Mutex mutex_;
  std::map<std::string, std::unique_ptr<Gathered>> imports_ ABSL_GUARDED_BY(mutex_);
};

// Returns the domain of that name, or the only one, if it is a policy.
absl::StatusOr<const Domain*> ChoosePolicy(const Config& config, std::string_view name);

}  // namespace penstock
