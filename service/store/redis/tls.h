#pragma once

#include <memory>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

struct redisAsyncContext;
struct ssl_ctx_st;

namespace penstock {

// The TLS settings for connections to a store, kept in step with their files. Thread-safe.
class StoreTls {
 public:
  // An empty `ca` means the system's authorities. An empty `cert` means no client certificate.
  struct Files {
    std::string ca;
    std::string cert;
    std::string key;
  };

  explicit StoreTls(Files files);

  // Reads the files again, which may block. After an error the last good settings stay.
  absl::Status Reload();

  // Makes a new connection use TLS, and accept only a certificate for `server_name`. A Reload must
  // have succeeded. The packaged hiredis is built without its own TLS library.
  void Secure(redisAsyncContext& connection, const std::string& server_name) const;

 private:
  const Files files_;
  // Held while files are read, so that `mutex_`, which decision threads take, need not be.
  absl::Mutex reload_mutex_;
  std::string loaded_contents_ ABSL_GUARDED_BY(reload_mutex_);
  mutable absl::Mutex mutex_;
  std::shared_ptr<ssl_ctx_st> context_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace penstock
