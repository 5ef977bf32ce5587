load("//bazel:defs.bzl", "unit_test")

unit_test(
    name = "redis_test",
    srcs = [
        "config_test.cc",
        "redis_store_test.cc",
        "router_test.cc",
        "shared_map_test.cc",
        "twin_test.cc",
        "valkey.cc",
        "valkey.h",
    ],
    linkopts = ["-ldl"],
    deps = [
        "//service/algorithms",
        "//service/algorithms:limit",
        "//service/base:clock",
        "//service/base:event_loop",
        "//service/store/redis:config",
        "//service/store/redis:courier",
        "//service/store/redis:redis_store",
        "//service/store/redis:router",
        "//service/store/redis:shared_map",
        "//tests/store:store_contract",
        "@deps//:absl",
        "@deps//:hiredis",
        "@deps//:libevent",
    ],
)
