cc_binary(
    name = "match_bench",
    srcs = ["match_bench.cc"],
    tags = ["no-sanitizer"],
    deps = [
        "//service/base:clock",
        "//service/config/yaml",
        "//service/rules/match",
        "@deps//:absl",
    ],
)
