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
        "//service/observe/logging",
        "@deps//:absl",
    ],
)

cc_library(
    name = "text_file",
    srcs = ["text_file.cc"],
    hdrs = ["text_file.h"],
    deps = ["@deps//:absl"],
)

cc_library(
    name = "saved_rules",
    srcs = ["saved_rules.cc"],
    hdrs = ["saved_rules.h"],
    deps = [
        ":state_dir",
        ":text_file",
        "//service/base:digest",
        "//service/base:files",
        "//service/config/yaml",
        "//service/rules/compile:load_options",
        "//service/rules/match",
        "@deps//:absl",
    ],
)

cc_library(
    name = "bucket_file",
    srcs = [
        "blocks.cc",
        "bucket_file.cc",
    ],
    hdrs = [
        "blocks.h",
        "bucket_file.h",
    ],
    deps = [
        "//service/algorithms",
        "//service/base:digest",
        "//service/base:time",
        "//service/store/memory:priority",
        "@deps//:absl",
        "@deps//:protobuf",
    ],
)

cc_library(
    name = "snapshots",
    srcs = [
        "snapshot_files.cc",
        "snapshots.cc",
    ],
    hdrs = [
        "snapshot_files.h",
        "snapshots.h",
    ],
    deps = [
        ":bucket_file",
        ":state_dir",
        "//service/base:clock",
        "//service/base:metric_sink",
        "//service/base:pacer",
        "//service/observe/logging",
        "//service/store/memory:memory_store",
        "//service/upgrade:bucket_file_v1",
        "@deps//:absl",
    ],
)

cc_library(
    name = "fleet_file",
    srcs = ["fleet_file.cc"],
    hdrs = ["fleet_file.h"],
    deps = [
        ":state_dir",
        ":text_file",
        "//service/algorithms",
        "//service/base:files",
        "//service/store/fleet",
        "@deps//:absl",
    ],
)
