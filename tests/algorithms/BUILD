load("//bazel:defs.bzl", "unit_test")

cc_library(
    name = "models",
    testonly = True,
    srcs = ["models.cc"],
    hdrs = ["models.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//service/algorithms:limit",
        "//service/base:time",
    ],
)

unit_test(
    name = "algorithms_test",
    srcs = [
        "one_bucket.h",
        "property_test.cc",
        "worked_numbers_test.cc",
    ],
    deps = [
        ":models",
        "//service/algorithms",
        "//service/algorithms:limit",
        "//service/base:clock",
        "//service/base:time",
    ],
)

unit_test(
    name = "schedule_test",
    srcs = [
        "one_bucket.h",
        "schedule_test.cc",
    ],
    deps = [
        "//service/algorithms",
        "//service/algorithms:limit",
        "//service/base:clock",
        "//service/rules",
        "@deps//:absl",
    ],
)
