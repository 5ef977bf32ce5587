load("//bazel:defs.bzl", "unit_test")

cc_library(
    name = "test_peers",
    testonly = True,
    srcs = [
        "test_client.cc",
        "test_server.cc",
    ],
    hdrs = [
        "test_client.h",
        "test_server.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//service/base:event_loop",
        "//service/net:http",
        "//service/net:http_exchange",
        "//service/net:listener",
        "//service/net:transport",
        "//service/rpc:grpc_server",
        "@deps//:absl",
        "@deps//:nghttp2",
        "@deps//:protobuf",
    ],
)

unit_test(
    name = "net_test",
    srcs = glob(["*_test.cc"]),
    tags = ["concurrent"],
    deps = [
        ":test_peers",
        "//service/base:event_loop",
        "//service/net:listener",
        "@deps//:absl",
    ],
)
