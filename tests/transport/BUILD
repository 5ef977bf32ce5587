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
    deps = [
        "//service/transport",
        "//service/transport:listener",
        "@deps//:absl",
        "@deps//:nghttp2",
        "@deps//:protobuf",
    ],
)

unit_test(
    name = "transport_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":test_peers",
        "//service/base:event_loop",
        "//service/transport:fast_lane",
        "//service/transport:grpc_wire",
        "//service/transport:listener",
        "@deps//:absl",
        "@deps//:nghttp2",
        "@deps//:zlib",
    ],
)
