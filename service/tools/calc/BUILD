package(default_visibility = [
    "//service/tools:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "rate",
    srcs = ["rate.cc"],
    hdrs = ["rate.h"],
    deps = [
        "//service/algorithms:limit",
        "//service/base:time",
        "//service/rules:limit_syntax",
        "@deps//:absl",
    ],
)

cc_library(
    name = "calculator",
    srcs = ["calculator.cc"],
    hdrs = [
        "calculator.h",
        "sample_bucket.h",
    ],
    deps = [
        ":rate",
        "//service/algorithms",
        "//service/algorithms:limit",
        "//service/base:time",
        "@deps//:absl",
    ],
)
