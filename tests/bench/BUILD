cc_binary(
    name = "loadgen",
    srcs = [
        "callers.cc",
        "callers.h",
        "connection.cc",
        "connection.h",
        "dialect.cc",
        "dialect.h",
        "latencies.h",
        "load.cc",
        "load.h",
        "loadgen.cc",
    ],
    deps = [
        "//proto:envoy",
        "//proto:rate_limiter",
        "@deps//:absl",
        "@deps//:nghttp2",
        "@deps//:openssl",
        "@deps//:protobuf",
    ],
)

cc_binary(
    name = "baseline",
    srcs = ["baseline.cc"],
    deps = [
        "//proto:envoy_grpc",
        "@deps//:absl",
        "@deps//:grpc",
    ],
)

cc_binary(
    name = "limiter_bench",
    srcs = ["limiter_bench.cc"],
    deps = [
        "//service/limiter",
        "//service/store:memory_store",
        "@deps//:absl",
    ],
)
