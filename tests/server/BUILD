load("//bazel:defs.bzl", "unit_test")

unit_test(
    name = "usable_cpus_test",
    srcs = ["usable_cpus_test.cc"],
    deps = ["//service/server:usable_cpus"],
)
