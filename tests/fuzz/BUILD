load("//bazel:defs.bzl", "fuzz_test")

fuzz_test(
    name = "http2",
    srcs = ["http2_fuzz.cc"],
    corpus = glob(["corpus/http2/*"]),
    deps = [
        "//service/transport:fast_lane",
        "@deps//:absl",
        "@deps//:libevent",
        "@deps//:protobuf",
    ],
)
