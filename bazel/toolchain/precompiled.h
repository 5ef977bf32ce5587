// Precompiled and included ahead of every file, which saves about half of the time to build.

#include "absl/base/config.h"

// These change the layout of Abseil's and Protobuf's types, which must match the packaged,
// uninstrumented libraries.
#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_THREAD_SANITIZER

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "absl/log/check.h"
#include "absl/log/log.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

// GCC pays for everything in a precompiled header in each file; Clang only for what the file uses.
// Only tests are not optimised.
#if defined(__clang__) || !defined(__OPTIMIZE__)
#include <random>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#endif

#ifdef __clang__
#include "google/protobuf/duration.pb.h"
#include "google/protobuf/generated_message_tctable_impl.h"
#include "google/protobuf/struct.pb.h"
#include "grpcpp/generic/callback_generic_service.h"
#include "grpcpp/grpcpp.h"
#include "nlohmann/json.hpp"
#endif
