// Linked into every sanitized binary: the sanitizers' options, and what TSan needs to follow the
// locks of the packaged Abseil, which is not instrumented.

#define SHARED_OPTIONS "external_symbolizer_path=" SYMBOLIZER

extern "C" {
// The packaged libraries grow containers without updating ASan's annotations of them.
const char* __asan_default_options() { return SHARED_OPTIONS ":detect_container_overflow=0"; }
const char* __ubsan_default_options() { return SHARED_OPTIONS ":print_stacktrace=1"; }
const char* __tsan_default_options() { return SHARED_OPTIONS ":halt_on_error=1"; }
}

#if __has_feature(thread_sanitizer)

#include <sanitizer/tsan_interface.h>

#include "absl/synchronization/internal/kernel_timeout.h"
#include "absl/time/time.h"

using Timeout = absl::synchronization_internal::KernelTimeout;

// Tells TSan that the function releases `object` on entry and acquires it on return, as chosen.
// The linker sends calls of `symbol` here; BUILD lists the same symbols.
#define WRAP(symbol, releases, acquires, Result, parameters, ...) \
  extern "C" Result __real_##symbol parameters;                   \
  extern "C" Result __wrap_##symbol parameters {                  \
    const Handover handover(object, releases, acquires);          \
    return __real_##symbol(__VA_ARGS__);                          \
  }

namespace {

class Handover {
 public:
  Handover(void* object, bool releases, bool acquires) : acquired_(acquires ? object : nullptr) {
    if (releases) __tsan_release(object);
  }
  ~Handover() {
    if (acquired_ != nullptr) __tsan_acquire(acquired_);
  }

 private:
  void* acquired_;
};

}  // namespace

// clang-format off
WRAP(_ZN4absl12lts_202601075Mutex4lockEv, false, true, void, (void* object), object)
WRAP(_ZN4absl12lts_202601075Mutex6unlockEv, true, false, void, (void* object), object)
WRAP(_ZN4absl12lts_202601075Mutex8try_lockEv, false, true, bool, (void* object), object)
WRAP(_ZN4absl12lts_202601075Mutex11lock_sharedEv, false, true, void, (void* object), object)
WRAP(_ZN4absl12lts_202601075Mutex13unlock_sharedEv, true, false, void, (void* object), object)
WRAP(_ZN4absl12lts_202601075Mutex11AwaitCommonERKNS0_9ConditionENS0_24synchronization_internal13KernelTimeoutE,
     true, true, bool, (void* object, void* condition, Timeout timeout), object, condition, timeout)
WRAP(_ZN4absl12lts_202601075Mutex14LockWhenCommonERKNS0_9ConditionENS0_24synchronization_internal13KernelTimeoutEb,
     false, true, bool, (void* object, void* condition, Timeout timeout, bool write), object, condition, timeout, write)
WRAP(_ZN4absl12lts_202601077CondVar10WaitCommonEPNS0_5MutexENS0_24synchronization_internal13KernelTimeoutE,
     true, true, bool, (void* variable, void* object, Timeout timeout), variable, object, timeout)
WRAP(_ZN4absl12lts_2026010712Notification6NotifyEv, true, false, void, (void* object), object)
WRAP(_ZNK4absl12lts_2026010712Notification19WaitForNotificationEv, false, true, void, (void* object), object)
WRAP(_ZNK4absl12lts_2026010712Notification30WaitForNotificationWithTimeoutENS0_8DurationE,
     false, true, bool, (void* object, absl::Duration timeout), object, timeout)
// clang-format on

#endif
