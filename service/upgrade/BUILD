package(default_visibility = [
    "//service:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "overrides_v1",
    srcs = ["overrides_v1.cc"],
    hdrs = ["overrides_v1.h"],
    deps = ["@deps//:absl"],
)

cc_library(
    name = "bucket_file_v1",
    srcs = ["bucket_file_v1.cc"],
    hdrs = ["bucket_file_v1.h"],
    deps = [
        "//service/algorithms",
        "//service/algorithms:limit",
        "//service/base:digest",
        "//service/store/memory:priority",
        "@deps//:absl",
        "@deps//:protobuf",
    ],
)

cc_library(
    name = "shared_overrides_v1",
    srcs = ["shared_overrides_v1.cc"],
    hdrs = ["shared_overrides_v1.h"],
    deps = [
        "//service/base:event_loop",
        "//service/store/redis:config",
        "//service/store/redis:map_entry",
        "//service/store/redis:router",
        "@deps//:absl",
    ],
)

cc_library(
    name = "bucket_names_v1",
    srcs = ["bucket_names_v1.cc"],
    hdrs = ["bucket_names_v1.h"],
    deps = [
        ":bucket_file_v1",
        "//service/algorithms",
        "//service/algorithms:limit",
        "//service/base:event_loop",
        "//service/store",
        "//service/store/fleet",
        "//service/store/memory:memory_store",
        "//service/store/redis:redis_store",
        "//service/store/redis:router",
        "@deps//:absl",
    ],
)
