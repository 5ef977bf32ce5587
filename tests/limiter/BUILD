load("//bazel:defs.bzl", "unit_test")

unit_test(
    name = "limiter_test",
    srcs = ["limiter_test.cc"],
    deps = [
        "//service/base:clock",
        "//service/config/yaml",
        "//service/limiter",
        "//service/rules/match",
        "//service/store",
        "//service/store/memory:memory_store",
        "@deps//:absl",
    ],
)
