load("//bazel:defs.bzl", "unit_test")

cc_library(
    name = "store_contract",
    testonly = True,
    srcs = ["store_contract.cc"],
    hdrs = ["store_contract.h"],
    visibility = [":__subpackages__"],
    deps = [
        "//service/base:clock",
        "//service/store",
        "@deps//:gtest",
    ],
    alwayslink = True,
)

unit_test(
    name = "memory_store_test",
    srcs = ["memory_store_test.cc"],
    tags = ["concurrent"],
    deps = [
        ":store_contract",
        "//service/store:memory_store",
    ],
)
