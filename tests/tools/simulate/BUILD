load("//bazel:defs.bzl", "unit_test")

cc_library(
    name = "text_source",
    testonly = True,
    hdrs = ["text_source.h"],
    visibility = ["//tests/fuzz:__pkg__"],
    deps = ["//service/tools/simulate:recording"],
)

unit_test(
    name = "simulate_test",
    srcs = [
        "recording_test.cc",
        "simulation_test.cc",
        "time_parser_test.cc",
    ],
    deps = [
        ":text_source",
        "//service/base:clock",
        "//service/config/yaml",
        "//service/tools/simulate:recording",
        "//service/tools/simulate:simulation",
        "@deps//:absl",
    ],
)
