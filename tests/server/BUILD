load("//bazel:defs.bzl", "unit_test")

unit_test(
    name = "resources_test",
    srcs = ["resources_test.cc"],
    deps = ["//service/server:resources"],
)
