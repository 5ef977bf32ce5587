load("//bazel:defs.bzl", "fuzz_test", "unit_test")

unit_test(
    name = "state_test",
    srcs = ["state_test.cc"],
    data = glob(["samples/*"]),
    deps = [
        "//service/algorithms",
        "//service/algorithms:limit",
        "//service/state:bucket_file",
        "//service/state:snapshots",
        "//service/upgrade:bucket_file_v1",
        "@deps//:absl",
    ],
)

fuzz_test(
    name = "bucket_file",
    srcs = ["bucket_file_fuzz.cc"],
    corpus = glob(["samples/*"]),
    deps = [
        "//service/algorithms",
        "//service/base:clock",
        "//service/state:bucket_file",
        "//service/upgrade:bucket_file_v1",
        "@deps//:absl",
    ],
)

unit_test(
    name = "saved_rules_test",
    srcs = ["saved_rules_test.cc"],
    deps = [
        "//service/base:clock",
        "//service/base:files",
        "//service/config/yaml",
        "//service/rules:limit_syntax",
        "//service/state:saved_rules",
        "//service/state:text_file",
        "@deps//:protobuf",
    ],
)

unit_test(
    name = "count_test",
    srcs = [
        "count_test.cc",
        "fleet_file_test.cc",
    ],
    deps = [
        "//service/algorithms",
        "//service/config/yaml",
        "//service/limiter",
        "//service/rules:limit_syntax",
        "//service/state:fleet_file",
        "//service/state:snapshots",
        "//service/state:text_file",
        "//tests/algorithms:models",
        "@deps//:absl",
    ],
)
