load("//bazel:defs.bzl", "unit_test")

unit_test(
    name = "memory_store_test",
    srcs = ["memory_store_test.cc"],
    tags = ["concurrent"],
    deps = [
        "//service/algorithms",
        "//service/algorithms:limit",
        "//service/store/memory:memory_store",
        "//tests/store:store_contract",
    ],
)

unit_test(
    name = "eviction_test",
    srcs = ["eviction_test.cc"],
    deps = [
        "//service/algorithms",
        "//service/algorithms:limit",
        "//service/base:clock",
        "//service/store/memory:memory_store",
    ],
)
