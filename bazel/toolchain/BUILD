load(":toolchain.bzl", "clang_toolchain", "gcc_toolchain")

package(default_visibility = ["//visibility:public"])

filegroup(name = "no_files")

gcc_toolchain(name = "gcc")

ASAN_AND_UBSAN = [
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
    "-D_GLIBCXX_ASSERTIONS",
]

clang_toolchain(
    name = "asan",
    flags = ASAN_AND_UBSAN,
)

clang_toolchain(
    name = "fuzz",
    flags = ASAN_AND_UBSAN + [
        "-O1",
        "-fsanitize=fuzzer-no-link",
    ],
)

# The functions that sanitizer_support.cc wraps.
clang_toolchain(
    name = "tsan",
    flags = ["-fsanitize=thread"],
    link_flags = ["-Wl,--wrap=" + symbol for symbol in [
        "_ZN4absl12lts_202601075Mutex4lockEv",
        "_ZN4absl12lts_202601075Mutex6unlockEv",
        "_ZN4absl12lts_202601075Mutex8try_lockEv",
        "_ZN4absl12lts_202601075Mutex11lock_sharedEv",
        "_ZN4absl12lts_202601075Mutex13unlock_sharedEv",
        "_ZN4absl12lts_202601075Mutex11AwaitCommonERKNS0_9ConditionENS0_24synchronization_internal13KernelTimeoutE",
        "_ZN4absl12lts_202601075Mutex14LockWhenCommonERKNS0_9ConditionENS0_24synchronization_internal13KernelTimeoutEb",
        "_ZN4absl12lts_202601077CondVar10WaitCommonEPNS0_5MutexENS0_24synchronization_internal13KernelTimeoutE",
        "_ZN4absl12lts_2026010712Notification6NotifyEv",
        "_ZNK4absl12lts_2026010712Notification19WaitForNotificationEv",
        "_ZNK4absl12lts_2026010712Notification30WaitForNotificationWithTimeoutENS0_8DurationE",
    ]],
)

cc_library(
    name = "sanitizer_support",
    srcs = ["sanitizer_support.cc"],
    local_defines = ["SYMBOLIZER='\"$(CLANG)/bin/llvm-symbolizer-22\"'"],
    tags = ["manual"],
    toolchains = ["@clang//:prefix"],
    deps = ["@deps//:absl"],
    alwayslink = True,
)

cc_library(
    name = "replay_corpus",
    testonly = True,
    srcs = ["replay_corpus.cc"],
    deps = [
        "@deps//:absl",
        "@deps//:gtest",
    ],
    alwayslink = True,
)
