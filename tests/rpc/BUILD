load("//bazel:defs.bzl", "unit_test")

unit_test(
    name = "rpc_test",
    srcs = glob(["*_test.cc"]),
    tags = ["concurrent"],
    deps = [
        "//service/rpc:fast_lane",
        "//service/rpc:grpc_wire",
        "//tests/net:test_peers",
        "@deps//:absl",
        "@deps//:grpc",
        "@deps//:nghttp2",
        "@deps//:zlib",
    ],
)
