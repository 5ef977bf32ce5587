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
