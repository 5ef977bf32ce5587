load("//bazel:defs.bzl", "unit_test")

unit_test(
    name = "algorithms_test",
    srcs = [
        "models.cc",
        "models.h",
        "one_bucket.h",
        "property_test.cc",
        "worked_numbers_test.cc",
    ],
    deps = [
        "//service/algorithms",
        "//service/algorithms:limit",
        "//service/base:clock",
        "//service/base:time",
    ],
)
