// Linked into every sanitized binary: the sanitizers' options, and what TSan needs to follow the
// locks of the packaged Abseil, which is not instrumented.

#define SHARED_OPTIONS "external_symbolizer_path=" SYMBOLIZER

extern "C" {
// The packaged libraries grow containers without updating ASan's annotations of them.
const char* __asan_default_options() { return SHARED_OPTIONS ":detect_container_overflow=0"; }
const char* __ubsan_default_options() { return SHARED_OPTIONS ":print_stacktrace=1"; }
// TSan cannot see the packaged libraries' atomics, so it must not check their calls of memcpy and
// free.
const char* __tsan_default_options() {
  return SHARED_OPTIONS ":halt_on_error=1:ignore_noninstrumented_modules=1";
}
}

#if __has_feature(thread_sanitizer)

#include <dlfcn.h>
#include <grpc/grpc.h>
#include <sanitizer/tsan_interface.h>

#include "absl/synchronization/internal/kernel_timeout.h"
#include "absl/time/time.h"

using Timeout = absl::synchronization_internal::KernelTimeout;

// Tells TSan that the function releases `object` on entry and acquires it on return, as chosen.
// The binary's own definition of `symbol` comes first, so the libraries' calls arrive here too.
#define WRAP(symbol, releases, acquires, Result, parameters, ...)                                \
  extern "C" Result symbol parameters {                                                          \
    static auto* const kReal = reinterpret_cast<decltype(&(symbol))>(dlsym(RTLD_NEXT, #symbol)); \
    const Handover handover(object, releases, acquires);                                         \
    return kReal(__VA_ARGS__);                                                                   \
  }

namespace {

// gRPC passes a call's operations between its threads without a lock. They complete on a thread
// that has just taken a lock to fetch its work, so each lock counts as coming after the operations
// that have started so far. This stands for those operations.
char grpc_operations;

class Handover {
 public:
  Handover(void* object, bool releases, bool acquires) : acquired_(acquires ? object : nullptr) {
    if (releases) __tsan_release(object);
  }
  ~Handover() {
    if (acquired_ == nullptr) return;
    __tsan_acquire(acquired_);
    __tsan_acquire(&grpc_operations);
  }

 private:
  void* acquired_;
};

}  // namespace

extern "C" grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t count,
                                                 void* tag, void* reserved) {
  static auto* const kReal =
      reinterpret_cast<decltype(&grpc_call_start_batch)>(dlsym(RTLD_NEXT, __func__));
  __tsan_release(&grpc_operations);
  return kReal(call, ops, count, tag, reserved);
}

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
