load("//bazel:defs.bzl", "unit_test")

unit_test(
    name = "rules_test",
    srcs = [
        "api_key_test.cc",
        "descriptor_test.cc",
        "policy_file_test.cc",
        "policy_match_test.cc",
        "pricing_test.cc",
        "route_syntax_test.cc",
        "rules_fixture.cc",
        "rules_fixture.h",
        "schedule_and_headers_test.cc",
        "spec_test.cc",
        "syntax_test.cc",
        "watcher_test.cc",
    ],
    data = [
        "//examples:descriptors.yaml",
        "//examples:policy.yaml",
    ],
    deps = [
        "//service/algorithms:limit",
        "//service/base:clock",
        "//service/config/files",
        "//service/config/yaml",
        "//service/rules",
        "//service/rules:limit_syntax",
        "//service/rules:spelling",
        "//service/rules/compile",
        "//service/rules/compile:load_options",
        "//service/rules/match",
        "@deps//:absl",
        "@deps//:protobuf",
    ],
)
