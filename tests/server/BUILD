load("//bazel:defs.bzl", "unit_test")

unit_test(
    name = "resources_test",
    srcs = ["resources_test.cc"],
    deps = ["//service/server:resources"],
)

unit_test(
    name = "server_test",
    srcs = ["server_test.cc"],
    tags = ["concurrent"],
    deps = [
        "//proto:admin",
        "//proto:rate_limiter",
        "//service/base:event_loop",
        "//service/rpc:grpc_wire",
        "//service/server",
        "//service/server:options",
        "//tests/net:test_peers",
        "@deps//:absl",
    ],
)
