package(default_visibility = [
    "//service:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "state_dir",
    srcs = ["state_dir.cc"],
    hdrs = ["state_dir.h"],
    deps = [
        "//service/base:files",
        "@deps//:absl",
    ],
)

cc_library(
    name = "snapshots",
    srcs = [
        "bucket_file.cc",
        "snapshots.cc",
    ],
    hdrs = [
        "bucket_file.h",
        "snapshots.h",
    ],
    deps = [
        ":state_dir",
        "//service/algorithms",
        "//service/base:clock",
        "//service/base:metric_sink",
        "//service/base:pacer",
        "//service/store:memory_store",
        "//service/telemetry:logging",
        "@deps//:absl",
        "@deps//:protobuf",
    ],
)
