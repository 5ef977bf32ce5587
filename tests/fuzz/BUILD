load("//bazel:defs.bzl", "fuzz_test")

fuzz_test(
    name = "endpoint",
    srcs = ["endpoint_fuzz.cc"],
    corpus = glob(["corpus/endpoint/*"]),
    deps = [
        "//proto:envoy",
        "//service/api:envoy_service",
        "//service/base:clock",
        "//service/config/yaml",
        "//service/store/memory:memory_store",
        "//tests/api:recorded_call",
        "@deps//:absl",
    ],
)

fuzz_test(
    name = "http2",
    srcs = ["http2_fuzz.cc"],
    corpus = glob(["corpus/http2/*"]),
    deps = [
        "//service/rpc:fast_lane",
        "@deps//:absl",
        "@deps//:libevent",
        "@deps//:protobuf",
    ],
)

fuzz_test(
    name = "recording",
    srcs = ["recording_fuzz.cc"],
    corpus = glob(["corpus/recording/*"]),
    deps = [
        "//service/tools/simulate:recording",
        "//tests/tools/simulate:text_source",
        "@deps//:absl",
    ],
)

fuzz_test(
    name = "rules",
    srcs = ["rules_fuzz.cc"],
    corpus = glob(["corpus/rules/*"]),
    deps = [
        "//service/base:clock",
        "//service/config/yaml",
        "//service/rules/match",
        "@deps//:absl",
    ],
)

fuzz_test(
    name = "http1",
    srcs = ["http1_fuzz.cc"],
    corpus = glob(["corpus/http1/*"]),
    deps = [
        "//service/base:event_loop",
        "//service/net:http",
        "@deps//:absl",
        "@deps//:libevent",
    ],
)
